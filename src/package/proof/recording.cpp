#include "package/proof/recording.hpp"

#include <cmath>

#include "backend/logits.hpp"
#include "base/functional.hpp"
#include "base/steps.hpp"

namespace hexlm {
namespace {

constexpr int kFeedFields = 3;  // its past, or -1; its rows; its logit rows

}  // namespace

void play(const Model& model, const Script& script, Reporter& reporter,
          const std::function<void(int, std::span<const float>)>& on_row) {
  int longest = 1;
  int length = 0;
  for (const Feed& feed : script) {
    length = feed.past.value_or(length) + static_cast<int>(feed.tokens.size());
    longest = std::max(longest, length);
  }
  const std::unique_ptr<Sequence> sequence = model.start(std::min(longest, model.max_context()));
  const size_t vocabulary = model.graph().output_width();
  int first_row = 0;
  Steps steps(reporter,
              map_to_vector(script, [](const Feed& feed) { return static_cast<double>(feed.tokens.size()); }));
  for (auto next = script.begin(); next != script.end(); steps.next()) {
    const Feed& feed = *next++;
    sequence->use_adapter(feed.adapter);
    const int past = std::min(feed.past.value_or(sequence->length()), sequence->context());
    sequence->truncate(past, reporter);
    sequence->repeat_up_to(past, past + static_cast<int>(feed.tokens.size()));
    const auto goes_further_back = [&](const Feed& later) { return later.past.value_or(past) < past; };
    if (next != script.end() && std::none_of(next, script.end(), goes_further_back)) sequence->mark(Mark::Turn, past);
    const int fitting = std::min<int>(feed.tokens.size(), sequence->context() - sequence->length());
    const int wanted = std::max<int>(0, feed.output_rows - (std::ssize(feed.tokens) - fitting));
    if (fitting > 0) {
      const NamedRows inputs = slice_rows(feed.inputs, 0, fitting);
      const std::span positions = std::span(feed.positions).first(feed.positions.empty() ? 0 : fitting);
      const std::span logits =
          sequence->forward({std::span(feed.tokens).first(fitting), wanted, &inputs, positions}, steps);
      for (int row = 0; row < wanted; ++row) on_row(first_row + row, logits.subspan(row * vocabulary, vocabulary));
    }
    first_row += feed.output_rows;
  }
}

Recording Recording::make(const Model& model, Script script, Reporter& reporter) {
  if (model.graph().is_embedder()) {
    Matrix all(0, model.graph().output_width());
    play(model, script, reporter, [&](int /*row*/, std::span<const float> vector) { all.append(vector); });
    return {.script = std::move(script), .vectors = std::move(all)};
  }
  Recording recording{std::move(script), std::min(kKept, model.graph().output_width())};
  play(model, recording.script, reporter, [&](int /*row*/, std::span<const float> logits) {
    const float shift = log_normalizer(logits);
    Tokens best;
    best_tokens(logits, recording.kept, best);
    for (const Token token : best) {
      recording.tokens.push_back(token);
      recording.logprobs.push_back(logits[token] - shift);
    }
  });
  return recording;
}

Agreement Recording::compare(const Model& model, Reporter& reporter) const {
  constexpr double kLeastRest = 1e-6;  // what is left below this is rounding
  Agreement agreement;
  std::vector<double> by_row;
  play(model, script, reporter, [&](int row, std::span<const float> logits) {
    if (vectors.rows > 0) {
      if (vectors.columns != std::ssize(logits)) throw Error("the recorded answers are of another model");
      const double cosine = cosine_of(logits, vectors.row(row));
      agreement.cosine += (cosine - agreement.cosine) / ++agreement.rows;
      return;
    }
    const size_t first = static_cast<size_t>(row) * kept;
    const float shift = log_normalizer(logits);
    double& kl = by_row.emplace_back();
    double recorded_rest = 1;
    double found_rest = 1;
    for (size_t i = first; i < first + kept; ++i) {
      if (tokens[i] < 0 || tokens[i] >= std::ssize(logits)) throw Error("the recorded answers are of another model");
      const double found = logits[tokens[i]] - shift;
      kl += std::exp(double{logprobs[i]}) * (logprobs[i] - found);
      recorded_rest -= std::exp(double{logprobs[i]});
      found_rest -= std::exp(found);
    }
    if (recorded_rest > kLeastRest) kl += recorded_rest * std::log(recorded_rest / std::max(found_rest, kLeastRest));
    agreement.top1 += best_token(logits) == tokens[first] ? 1 : 0;
    agreement.kl += kl;
    ++agreement.rows;
  });
  if (agreement.rows == 0) throw Error("none of the recorded answers lies within a context of {}", model.max_context());
  if (by_row.empty()) return agreement;
  std::ranges::sort(by_row);
  return {agreement.rows, std::max(0.0, agreement.kl / agreement.rows), agreement.top1 / agreement.rows,
          by_row[by_row.size() / 2]};
}

Recording Recording::from_tensors(const TensorMap& tensors) {
  Recording recording;
  const auto feeds = values_named<int32_t>(tensors, "feeds", DType::I32);
  const auto fed = values_named<Token>(tensors, "fed", DType::I32);
  constexpr int kMostPast = 1 << 24;
  auto next = fed.begin();
  int64_t rows = 0;
  for (size_t i = 0; i + kFeedFields <= feeds.size(); i += kFeedFields) {
    const int length = feeds[i + 1];
    const int output_rows = feeds[i + 2];
    if (output_rows < 0 || output_rows > length || feeds[i] > kMostPast || length > fed.end() - next)
      throw Error("its feeds do not fit its tokens");
    recording.script.push_back({{next, next + length}, output_rows});
    if (feeds[i] >= 0) recording.script.back().past = feeds[i];
    next += length;
    rows += output_rows;
  }
  if (tensors.contains("adapter"))
    recording.script = with_adapter(values_named<AdapterId>(tensors, "adapter", DType::I32).at(0), recording.script);
  if (tensors.contains("vectors")) {
    recording.vectors = matrix_of(tensors.at("vectors"));
    if (rows == 0 || recording.vectors.rows != rows) throw Error("its feeds do not fit its vectors");
    return recording;
  }
  recording.tokens = values_named<Token>(tensors, "tokens", DType::I32);
  recording.logprobs = values_named<float>(tensors, "logprobs", DType::F32);
  recording.kept = rows == 0 ? 0 : static_cast<int>(std::ssize(recording.tokens) / rows);
  if (recording.kept == 0 || recording.logprobs.size() != recording.tokens.size()) throw Error("it has no answers");
  return recording;
}

TensorMap Recording::to_tensors() const {
  std::vector<int32_t> feeds;
  Tokens fed;
  for (const Feed& feed : script) {
    feeds.insert(feeds.end(), {feed.past.value_or(-1), static_cast<int32_t>(feed.tokens.size()), feed.output_rows});
    fed.insert(fed.end(), feed.tokens.begin(), feed.tokens.end());
  }
  TensorMap tensors = {{"feeds", Tensor::copy_of(DType::I32, {std::ssize(script), kFeedFields}, feeds)},
                       {"fed", Tensor::copy_of(DType::I32, {std::ssize(fed)}, fed)}};
  if (!script.empty() && script.front().adapter != kNoAdapter)
    tensors["adapter"] = Tensor::copy_of(DType::I32, {1}, std::vector{script.front().adapter});
  if (vectors.rows > 0) {
    tensors["vectors"] = tensor_of(vectors);
    return tensors;
  }
  const Shape answers = {std::ssize(tokens) / kept, kept};
  tensors["tokens"] = Tensor::copy_of(DType::I32, answers, tokens);
  tensors["logprobs"] = Tensor::copy_of(DType::F32, answers, logprobs);
  return tensors;
}

}  // namespace hexlm
