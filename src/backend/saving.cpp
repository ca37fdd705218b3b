// A sequence on its way to a file, and back.
#include "backend/backend.hpp"

namespace hexlm {
namespace {

bool fits_graph(const SavedSequence& saved, const Graph& graph) {
  const int length = static_cast<int>(saved.tokens.size());
  const auto holds_enough = [&](const State& state, int oldest) {
    return oldest >= 0 && oldest <= state.first_needed(length);
  };
  const auto fits_mark = [&](const auto& entry) {
    if (!saved.turn.row || entry.first < 0 || entry.first >= std::ssize(graph.states)) return false;
    const State& state = graph.states[entry.first];
    return entry.second.columns == state.width &&
           entry.second.rows <= *saved.turn.row - state.first_needed(*saved.turn.row);
  };
  return saved.sources.size() == saved.tokens.size() && saved.states.size() == graph.states.size() &&
         saved.turn.row.value_or(0) >= 0 && std::ranges::equal(graph.states, saved.oldest, holds_enough) &&
         std::ranges::all_of(saved.turn.saved, fits_mark);
}

}  // namespace

Bytes Sequence::pack_state(StateId state, int first, int rows) const {
  const Matrix values = read_state(state, first, rows);
  return Bytes::copy_of(std::as_bytes(std::span(values.values)));
}

void Sequence::unpack_state(StateId state, int first, int rows, const Bytes& packed) {
  Matrix values(rows, graph_.states[state].width);
  const std::span bytes = std::as_writable_bytes(std::span(values.values));
  expect_equal(packed.size(), bytes.size(), "bytes of a state");
  std::ranges::copy(packed.span(), bytes.begin());
  write_state(state, first, values);
}

SavedSequence Sequence::save() const {
  SavedSequence saved = {state_format(), tokens_, sources_, final_length_, only_text_, adapter_, oldest_};
  for (StateId id = 0; id < states(); ++id) saved.states.push_back(pack_state(id, oldest_[id], length() - oldest_[id]));
  saved.turn = marks_[static_cast<size_t>(Mark::Turn)];
  return saved;
}

bool Sequence::restore(const SavedSequence& saved) {
  if (!fits_graph(saved, graph_)) throw Error("its states do not fit the model");
  for (const Token token : saved.tokens) graph_.check_token(token);
  const int rows = static_cast<int>(saved.tokens.size());
  marks_ = {};
  rewind(0);
  if (rows > context_ || !prepare_for(saved.format)) return false;
  for (StateId id = 0; id < states(); ++id) {
    if (rows - saved.oldest[id] > capacity(id)) return false;
  }
  use_adapter(saved.adapter);
  for (StateId id = 0; id < states(); ++id)
    unpack_state(id, saved.oldest[id], rows - saved.oldest[id], saved.states[id]);
  tokens_ = saved.tokens;
  sources_ = saved.sources;
  final_length_ = saved.final_length;
  only_text_ = saved.only_text;
  oldest_ = saved.oldest;
  marks_[static_cast<size_t>(Mark::Turn)] = saved.turn;
  return true;
}

}  // namespace hexlm
