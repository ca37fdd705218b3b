#include <algorithm>
#include <optional>

#include "backend/backend.hpp"
#include "base/error.hpp"

namespace hexlm {

void Sequence::check(const Batch& batch) const {
  const size_t rows = batch.tokens.size();
  if (rows == 0) throw Error("there are no tokens to run");
  if (length() + rows > static_cast<size_t>(context_)) {
    throw Error("{} tokens do not fit a context of {}", length() + rows, context_);
  }
  if (batch.logit_rows < 0 || batch.logit_rows > batch.rows() ||
      (!batch.embeddings.empty() && batch.embeddings.size() != rows * graph_.hidden_size()) ||
      (!batch.positions.empty() && batch.positions.size() != rows) ||
      (!batch.sources.empty() && batch.sources.size() != rows)) {
    throw Error("a batch of {} tokens has {} logit rows, {} numbers of embeddings and {} positions", rows,
                batch.logit_rows, batch.embeddings.size(), batch.positions.size());
  }
  if (graph_.is_tower() && (length() > 0 || batch.embeddings.empty() || batch.positions.empty() ||
                            batch.logit_rows * graph_.merged_rows() != batch.rows() ||
                            (graph_.has_fixed_tiles() && batch.rows() != graph_.max_context))) {
    throw Error("{} patches are no whole tile of this vision tower", rows);
  }
  for (const Token token : batch.tokens) graph_.check_token(token);
}

std::span<const float> Sequence::forward(const Batch& batch, Reporter& reporter) {
  check(batch);
  const int final_length = length() + batch.rows();
  const bool keys_are_stale = length() > 0 && std::ranges::any_of(graph_.ropes, [&](const RopeSpec& rope) {
                                return rope.is_long(final_length) != rope.is_long(final_length_);
                              });
  if (keys_are_stale) {
    if (!only_text_) throw Error("a sequence with embeddings cannot cross LongRoPE's threshold; start it again");
    const Tokens earlier = tokens_;
    tokens_.clear();
    append({.tokens = earlier, .logit_rows = 0}, final_length, reporter);
  }
  logits_.resize(static_cast<size_t>(batch.logit_rows) * graph_.vocabulary());
  only_text_ = only_text_ && batch.embeddings.empty() && batch.positions.empty();
  append(batch, final_length, reporter);
  return logits_;
}

void Sequence::append(const Batch& batch, int final_length, Reporter& reporter) {
  const Burst clocks = burst();
  final_length_ = final_length;
  positions_.assign(batch.positions.begin(), batch.positions.end());
  for (int row = length() + batch.position_shift; std::ssize(positions_) < batch.rows(); ++row)
    positions_.push_back({row, row, row});

  std::optional<Progress> progress;
  if (chunk_rows(length(), batch.rows()) < batch.rows()) progress.emplace(reporter, "reading tokens", batch.rows());
  const size_t hidden = graph_.hidden_size();
  const size_t vocabulary = graph_.vocabulary();
  const int first_wanted = batch.rows() - batch.logit_rows;
  for (int done = 0; done < batch.rows();) {
    reporter.check_cancelled();
    const int rows = chunk_rows(length(), batch.rows() - done);
    Chunk chunk;
    chunk.tokens = batch.tokens.subspan(done, rows);
    chunk.logit_rows = std::clamp(done + rows - first_wanted, 0, rows);
    if (!batch.embeddings.empty()) chunk.embeddings = batch.embeddings.subspan(done * hidden, rows * hidden);
    chunk.positions = std::span(positions_).subspan(done, rows);
    chunk.past = length();
    chunk.final_length = final_length;
    const size_t logits_done = std::max(0, done - first_wanted) * vocabulary;
    run(chunk, std::span(logits_).subspan(logits_done, chunk.logit_rows * vocabulary), reporter);
    tokens_.insert(tokens_.end(), chunk.tokens.begin(), chunk.tokens.end());
    sources_.resize(tokens_.size());
    if (!batch.sources.empty()) std::copy_n(&batch.sources[done], rows, sources_.end() - rows);
    done += rows;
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

void Sequence::truncate(int rows) {
  tokens_.resize(std::clamp(rows, 0, length()));
  sources_.resize(tokens_.size());
  only_text_ = only_text_ || tokens_.empty();
}

void Sequence::repeat_up_to(int rows, int final_length) {
  if (rows <= length()) return;
  if (rows > context_ || length() < 2) throw Error("{} rows cannot be repeated up to {}", length(), rows);
  const int caches = static_cast<int>(graph_.cached_nodes().size());
  for (const int period = length() - 1; length() < rows;) {
    const int count = std::min(period, rows - length());
    for (int cache = 0; cache < caches; ++cache) write_cache(cache, length(), read_cache(cache, 1, count));
    for (int row = 1; row <= count; ++row) tokens_.push_back(tokens_[row]);
  }
  sources_.resize(tokens_.size());
  final_length_ = final_length;
}

KvSnapshot Sequence::export_cache() const {
  KvSnapshot snapshot{tokens_, final_length_, {}, sources_};
  const int caches = static_cast<int>(graph_.cached_nodes().size());
  for (int cache = 0; cache < caches; ++cache) snapshot.caches.push_back(read_cache(cache, 0, length()));
  return snapshot;
}

void Sequence::import_cache(const KvSnapshot& snapshot) {
  const std::vector<ValueId> nodes = graph_.cached_nodes();
  const int rows = static_cast<int>(snapshot.tokens.size());
  if (rows > context_) throw Error("{} tokens do not fit a context of {}", rows, context_);
  const auto fits = [&](const KvRows& cache, ValueId node) {
    const int width = graph_.nodes[graph_.nodes[node].inputs[1]].width;
    return cache.keys.rows == rows && cache.values.rows == rows && cache.keys.columns == width &&
           cache.values.columns == width;
  };
  if (!std::ranges::equal(snapshot.caches, nodes, fits)) throw Error("this KV cache is of another model");
  for (int cache = 0; cache < std::ssize(nodes); ++cache) write_cache(cache, 0, snapshot.caches[cache]);
  tokens_ = snapshot.tokens;
  sources_ = snapshot.sources;
  sources_.resize(tokens_.size());
  final_length_ = snapshot.final_length;
}

}  // namespace hexlm
