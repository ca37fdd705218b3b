#include "backend/backend.hpp"
#include "backend/logits.hpp"

namespace hexlm {

Sequence::Sequence(const Graph& graph, int context)
    : graph_(graph), context_(context), oldest_(graph.states.size()), outputs_(graph.outputs.size()) {
  tokens_.reserve(context);
  sources_.reserve(context);
  chunk_.tokens.reserve(State::kSpareRows);
  chunk_.positions.reserve(State::kSpareRows);
}

void Sequence::check(const Batch& batch) const {
  const size_t rows = batch.tokens.size();
  if (rows == 0) throw Error("there are no tokens to run");
  if (length() + rows > static_cast<size_t>(context_))
    throw Error("{} tokens do not fit a context of {}", length() + rows, context_);
  if (batch.output_rows < 0 || batch.output_rows > batch.rows() ||
      (batch.positions.size() != rows && !(batch.positions.empty() && graph_.takes(kTokens))) ||
      (!batch.sources.empty() && batch.sources.size() != rows)) {
    throw Error("a batch of {} tokens has {} output rows and {} positions", rows, batch.output_rows,
                batch.positions.size());
  }
  if (!graph_.has_states() && (length() > 0 || batch.output_rows * graph_.merged_rows() != batch.rows() ||
                               (graph_.has_fixed_tiles() && batch.rows() != graph_.max_context))) {
    throw Error("{} rows are no whole input of this graph, which keeps no state", rows);
  }
  const NamedRows none;
  const NamedRows& given = batch.inputs == nullptr ? none : *batch.inputs;
  for (const auto& [name, values] : given) {
    const auto input = std::ranges::find(graph_.inputs, name, &Input::name);
    if (input == graph_.inputs.end()) throw Error("the model has no input \"{}\"", name);
    if (values.rows != batch.rows() || values.columns != input->width)
      throw Error("the input \"{}\" is [{}, {}], but must be [{}, {}]", name, values.rows, values.columns, rows,
                  input->width);
  }
  for (const auto& [name, width, is_optional] : graph_.inputs) {
    if (width > 0 && !is_optional && !given.contains(name)) throw Error("the input \"{}\" is missing", name);
  }
  for (const Token token : batch.tokens) graph_.check_token(token);
}

void Sequence::use_adapter(AdapterId adapter) {
  if (adapter < kAdaptersInTurn || adapter >= std::ssize(graph_.adapters))
    throw Error("the model has no adapter number {}", adapter);
  if (graph_.adapters.empty() || adapter == adapter_) return;
  adapter_ = adapter;
  marks_ = {};
  rewind(0);
}

std::span<const float> Sequence::forward(const Batch& batch, Reporter& reporter) {
  check(batch);
  const int final_length = length() + batch.rows();
  const bool keys_are_stale = length() > 0 && std::ranges::any_of(graph_.ropes, [&](const RopeSpec& rope) {
                                return rope.is_long(final_length) != rope.is_long(final_length_);
                              });
  if (keys_are_stale && !only_text_)
    throw Error("a sequence with embeddings cannot cross LongRoPE's threshold; start it again");
  final_length_ = final_length;
  if (keys_are_stale) {
    const Tokens earlier = tokens_;
    rewind(0);
    append({.tokens = earlier, .output_rows = 0}, reporter);
  }
  only_text_ = only_text_ && (batch.inputs == nullptr || batch.inputs->empty()) && batch.positions.empty();
  append(batch, reporter);
  return outputs_.front();
}

std::span<const float> Sequence::output(std::string_view name) const {
  if (!graph_.gives(name)) throw Error("the model has no output \"{}\"", name);
  return outputs_[std::ranges::find(graph_.outputs, name, &Output::name) - graph_.outputs.begin()];
}

void Sequence::append(const Batch& batch, Reporter& reporter) {
  const Burst clocks = burst();
  std::optional<Progress> progress;
  if (chunk_rows(length(), batch.rows()) < batch.rows()) progress.emplace(reporter, "reading tokens", batch.rows());
  const int first_wanted = batch.rows() - batch.output_rows;
  for (int done = 0; done < batch.rows(); done += chunk_.rows()) {
    reporter.check_cancelled();
    const int rows = chunk_rows(length(), rows_up_to_mark(chunk_rows(length(), batch.rows() - done)));
    chunk_.tokens.assign(&batch.tokens[done], &batch.tokens[done] + rows);
    chunk_.positions.clear();
    for (int row = 0, at = length() + batch.position_shift; row < rows; ++row, ++at)
      chunk_.positions.push_back(batch.positions.empty() ? Position{at, at, at} : batch.positions[done + row]);
    chunk_.inputs = batch.inputs == nullptr ? NamedRows() : slice_rows(*batch.inputs, done, rows);
    if (adapter_ != kNoAdapter) chunk_.inputs[kAdapterMask] = graph_.adapter_mask(adapter_, length(), rows);
    chunk_.other_rows = final_length_ - rows;
    chunk_.past = length();
    chunk_.output_rows = std::clamp(done + rows - first_wanted, 0, rows);
    chunk_.full_head = batch.full_head;
    chunk_.outputs.clear();
    for (size_t i = 0; i < outputs_.size(); ++i) {
      const size_t width = graph_.output_width(i);
      outputs_[i].resize(batch.output_rows * width);
      chunk_.outputs.emplace_back(outputs_[i].data() + std::max(0, done - first_wanted) * width,
                                  chunk_.output_rows * width);
    }
    run_chunk(reporter);
    for (size_t i = 0; i < outputs_.size(); ++i) cap_logits(chunk_.outputs[i], graph_.outputs[i].cap);
    tokens_.insert(tokens_.end(), chunk_.tokens.begin(), chunk_.tokens.end());
    sources_.resize(tokens_.size());
    if (!batch.sources.empty()) std::copy_n(&batch.sources[done], rows, sources_.end() - rows);
    if (progress) progress->advance(rows);
  }
}

int Sequence::steady_rows() const {
  int end = context_;
  for (const RopeSpec& rope : graph_.ropes) {
    if (rope.long_after > length()) end = std::min(end, rope.long_after);
  }
  return end - length();
}

void Sequence::repeat_up_to(int rows, int final_length) {
  if (rows <= length()) return;
  if (rows > context_ || length() < 2) throw Error("{} rows cannot be repeated up to {}", length(), rows);
  for (StateId state = 0; state < states(); ++state) {
    const int first = std::max(1, oldest_[state]);
    const Matrix held = read_state(state, first, length() - first);
    const int overwritten = std::max(0, rows - capacity(state) - length()) / held.rows * held.rows;
    for (int row = length() + overwritten; row < rows; row += held.rows)
      write_state(state, row, held.block(0, std::min(held.rows, rows - row), 0, held.columns));
    oldest_[state] = std::max(oldest_[state], rows - capacity(state));
  }
  for (int row = 1; length() < rows; ++row) tokens_.push_back(tokens_[row]);
  sources_.resize(tokens_.size());
  final_length_ = final_length;
  marks_ = {};
}

}  // namespace hexlm
