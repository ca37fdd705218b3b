// How a sequence goes back, although its states keep only their latest rows.
#include "backend/backend.hpp"

namespace hexlm {

void Sequence::mark(Mark purpose, int row) { marks_.at(static_cast<size_t>(purpose)) = {std::max(row, length())}; }

/// Ends a chunk at a mark, if the chunk is so long that it would overwrite its own rows before they could be saved.
int Sequence::rows_up_to_mark(int rows) const {
  for (const MarkedRows& marked : marks_) {
    for (StateId state = 0; marked.row > length() && state < states(); ++state) {
      if (rows > capacity(state)) rows = std::min(rows, *marked.row - length());
    }
  }
  return rows;
}

/// Before the rows up to `end` are written.
void Sequence::save_marked_rows(MarkedRows& marked, int end) const {
  for (StateId id = 0; marked.row && id < states(); ++id) {
    const State& state = graph_.states[id];
    const int first = state.first_needed(*marked.row);
    const int lost = std::min(*marked.row, end - capacity(id)) - first;
    if (lost <= 0) continue;
    // Saved rows are floats, and a cache may have bytes. A mark must not take more memory than the ring saves.
    if (state.kind == State::Kind::KeysAndValues && lost * int{sizeof(float)} > context_ - capacity(id)) {
      marked = {};
    } else if (Matrix& saved = marked.saved.try_emplace(id, 0, state.width).first->second; saved.rows < lost) {
      saved.append(read_state(id, first + saved.rows, lost - saved.rows).values);
    }
  }
}

void Sequence::run_chunk(Reporter& reporter) {
  const int end = chunk_.past + chunk_.rows();
  const auto give_up_rows = [&](int going_on_at) {
    for (StateId id = 0; id < states(); ++id)
      oldest_[id] = std::max(oldest_[id], std::min(end - capacity(id), graph_.states[id].first_needed(going_on_at)));
  };
  for (MarkedRows& marked : marks_) save_marked_rows(marked, end);
  give_up_rows(chunk_.past);  // in case it throws
  run(chunk_, reporter);
  give_up_rows(end);
}

int Sequence::rewind(int rows) {
  rows = std::clamp(rows, 0, length());
  const auto still_holds = [&](const State& state, int oldest) { return state.first_needed(rows) >= oldest; };
  if (!std::ranges::equal(graph_.states, oldest_, still_holds)) {
    const MarkedRows start = {0};
    const MarkedRows* latest = &start;
    for (const MarkedRows& marked : marks_) {
      if (marked.row > latest->row && marked.row <= rows) latest = &marked;
    }
    rows = latest->row.value_or(0);
    for (const auto& [id, saved] : latest->saved) write_state(id, graph_.states[id].first_needed(rows), saved);
    for (StateId id = 0; id < states(); ++id) oldest_[id] = std::min(oldest_[id], graph_.states[id].first_needed(rows));
  }
  for (MarkedRows& marked : marks_) {
    if (marked.row > rows) marked.saved.clear();  // it lies ahead again
  }
  tokens_.resize(rows);
  sources_.resize(rows);
  only_text_ = only_text_ || rows == 0;
  return rows;
}

void Sequence::truncate(int rows, Reporter& reporter) {
  const Tokens kept(tokens_.begin(), tokens_.begin() + std::clamp(rows, 0, length()));
  const bool can_run_again = only_text_;
  if (rewind(rows) == std::ssize(kept)) return;
  if (!can_run_again) throw Error("a sequence with embeddings cannot go back to row {}, which has no mark", rows);
  forward({.tokens = std::span(kept).subspan(length()), .output_rows = 0}, reporter);
}

}  // namespace hexlm
