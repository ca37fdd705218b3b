#include "package/recording.hpp"

#include <array>
#include <cmath>

#include "backend/logits.hpp"
#include "base/error.hpp"
#include "formats/safetensors.hpp"

namespace hexlm {
namespace {

constexpr int kFeedFields = 3;  // 1 if it restarts, or else minus the rows that it rewinds; its rows; its logit rows

template <class T>
std::vector<T> values_of(const TensorMap& tensors, const std::string& name, DType dtype) {
  const auto found = tensors.find(name);
  if (found == tensors.end() || found->second.dtype != dtype) throw Error("it lacks {} as {}", name, name_of(dtype));
  return values_of<T>(found->second);
}

Recording recording_of(const TensorMap& tensors) {
  Recording recording{.tokens = values_of<Token>(tensors, "tokens", DType::I32),
                      .logprobs = values_of<float>(tensors, "logprobs", DType::F32)};
  const auto feeds = values_of<int32_t>(tensors, "feeds", DType::I32);
  const auto fed = values_of<Token>(tensors, "fed", DType::I32);
  auto next = fed.begin();
  int64_t rows = 0;
  for (size_t i = 0; i + kFeedFields <= feeds.size(); i += kFeedFields) {
    const int length = feeds[i + 1];
    const int logit_rows = feeds[i + 2];
    if (logit_rows < 0 || logit_rows > length || feeds[i] < -std::ssize(fed) || length > fed.end() - next)
      throw Error("its feeds do not fit its tokens");
    recording.script.push_back({feeds[i] > 0, {next, next + length}, logit_rows, std::max(0, -feeds[i])});
    next += length;
    rows += logit_rows;
  }
  recording.kept = rows == 0 ? 0 : static_cast<int>(std::ssize(recording.tokens) / rows);
  if (recording.kept == 0 || recording.logprobs.size() != recording.tokens.size()) throw Error("it has no answers");
  return recording;
}

}  // namespace

void play(const Model& model, const Script& script, Reporter& reporter,
          const std::function<void(int, std::span<const float>)>& on_row) {
  int longest = 1;
  int length = 0;
  for (const Feed& feed : script) {
    length = (feed.restarts ? 0 : length - feed.rewinds) + static_cast<int>(feed.tokens.size());
    longest = std::max(longest, length);
  }
  const std::unique_ptr<Sequence> sequence = model.start(std::min(longest, model.max_context()));
  const size_t vocabulary = model.graph().vocabulary();
  int first_row = 0;
  for (const Feed& feed : script) {
    sequence->truncate(feed.restarts ? 0 : sequence->length() - feed.rewinds);
    const int fitting = std::min<int>(feed.tokens.size(), sequence->context() - sequence->length());
    const int wanted = std::max<int>(0, feed.logit_rows - (std::ssize(feed.tokens) - fitting));
    if (fitting > 0) {
      const std::span logits = sequence->forward({std::span(feed.tokens).first(fitting), wanted}, reporter);
      for (int row = 0; row < wanted; ++row) on_row(first_row + row, logits.subspan(row * vocabulary, vocabulary));
    }
    first_row += feed.logit_rows;
  }
}

Recording Recording::make(const Model& model, Script script, Reporter& reporter) {
  Recording recording{std::move(script), std::min(kKept, model.graph().vocabulary())};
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
  std::vector<bool> is_alone;
  for (const Feed& feed : script) is_alone.insert(is_alone.end(), feed.logit_rows, feed.tokens.size() == 1);
  std::array<Agreement, 2> phases;
  play(model, script, reporter, [&](int row, std::span<const float> logits) {
    Agreement& agreement = phases[is_alone[row] ? 1 : 0];
    const size_t first = static_cast<size_t>(row) * kept;
    const float shift = log_normalizer(logits);
    double recorded_rest = 1;
    double found_rest = 1;
    for (size_t i = first; i < first + kept; ++i) {
      if (tokens[i] < 0 || tokens[i] >= std::ssize(logits)) throw Error("the recorded answers are of another model");
      const double found = logits[tokens[i]] - shift;
      agreement.kl += std::exp(double{logprobs[i]}) * (logprobs[i] - found);
      recorded_rest -= std::exp(double{logprobs[i]});
      found_rest -= std::exp(found);
    }
    if (recorded_rest > kLeastRest)
      agreement.kl += recorded_rest * std::log(recorded_rest / std::max(found_rest, kLeastRest));
    agreement.top1 += best_token(logits) == tokens[first] ? 1 : 0;
    ++agreement.rows;
  });
  Agreement all{phases[0].rows + phases[1].rows};
  if (all.rows == 0) throw Error("none of the recorded answers lies within a context of {}", model.max_context());
  all.kl = std::max(0.0, (phases[0].kl + phases[1].kl) / all.rows);
  all.top1 = (phases[0].top1 + phases[1].top1) / all.rows;
  for (const Agreement& phase : phases)
    all.worst_phase_kl = std::max(all.worst_phase_kl, phase.kl / std::max(phase.rows, 1));
  return all;
}

Recording Recording::read(const fs::path& path) {
  const TensorMap tensors = read_safetensors(path);
  try {
    return recording_of(tensors);
  } catch (const Error& error) {
    throw error.within(path.string());
  }
}

void Recording::write(const fs::path& path) const {
  std::vector<int32_t> feeds;
  Tokens fed;
  for (const Feed& feed : script) {
    feeds.insert(feeds.end(),
                 {feed.restarts ? 1 : -feed.rewinds, static_cast<int32_t>(feed.tokens.size()), feed.logit_rows});
    fed.insert(fed.end(), feed.tokens.begin(), feed.tokens.end());
  }
  const Shape answers = {std::ssize(tokens) / kept, kept};
  write_safetensors(path, {{"feeds", Tensor::copy_of(DType::I32, {std::ssize(script), kFeedFields}, feeds)},
                           {"fed", Tensor::copy_of(DType::I32, {std::ssize(fed)}, fed)},
                           {"tokens", Tensor::copy_of(DType::I32, answers, tokens)},
                           {"logprobs", Tensor::copy_of(DType::F32, answers, logprobs)}});
}

}  // namespace hexlm
