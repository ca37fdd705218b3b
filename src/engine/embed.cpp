#include "engine/embed.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace hexlm {
namespace {

/// The length of the longest.
int check_texts(std::span<const Tokens> texts, int context) {
  size_t longest = 0;
  for (size_t i = 0; i < texts.size(); ++i) {
    longest = std::max(longest, texts[i].size());
    if (texts[i].empty()) throw Error("text {} is empty", i + 1).with_kind(ErrorKind::Usage);
    if (std::ssize(texts[i]) <= context) continue;
    throw Error("text {} has {} tokens, but the context holds {}", i + 1, texts[i].size(), context)
        .with_hint("split it; an NPU build gets its --context from `compile`.")
        .with_kind(ErrorKind::Usage);
  }
  return static_cast<int>(longest);
}

}  // namespace

Tokens encode_for_embedding(std::string_view text, const TextCodec& codec) {
  Tokens tokens = codec.tokenizer().encode(text, {.parse_special = false});
  if (codec.asks_to_add_eos() && (tokens.empty() || !codec.tokenizer().is_special(tokens.back()))) {
    throw Error(
        "tokenizer_config.json has add_eos_token, but tokenizer.json appends no token, so it is unclear which one is "
        "pooled")
        .with_hint("save the tokenizer again with the transformers that trained the model, or remove that key.");
  }
  return tokens;
}

Matrix embed(const Model& model, std::span<const Tokens> texts, int dimensions, int context, Reporter& reporter) {
  const int width = model.graph().output_width();
  if (!model.graph().is_embedder()) {
    throw Error("this model writes text, and gives no embeddings")
        .with_hint("take an embedder, such as Qwen3-Embedding, with the modules.json and 1_Pooling of its repository.")
        .with_kind(ErrorKind::Usage);
  }
  if (dimensions < 0 || dimensions > width)
    throw Error("{} dimensions were asked for, but the model has {}", dimensions, width).with_kind(ErrorKind::Usage);
  Matrix all(0, dimensions == 0 ? width : dimensions);
  if (texts.empty()) return all;

  const int most = context > 0 ? std::min(context, model.max_context()) : model.max_context();
  const std::unique_ptr<Sequence> sequence = model.start(check_texts(texts, most));
  const Burst clocks = sequence->burst();
  Progress progress(reporter, "embedding texts", std::ssize(texts));
  WithoutProgress quiet(reporter);
  for (const Tokens& tokens : texts) {
    sequence->rewind(0);
    all.append(sequence->forward({tokens}, quiet).first(all.columns));
    const std::span vector = all.row(all.rows - 1);
    const float length = length_of(vector);
    if (!std::isfinite(length) || std::ranges::count(vector, 0) == all.columns) {
      throw Error("the embedding of text {} is zero or not finite", all.rows)
          .with_hint("the weights are damaged, or the NPU wrote nothing: `hexlm verify` checks a package.");
    }
    for (float& value : vector) value /= length;
    progress.advance();
  }
  return all;
}

}  // namespace hexlm
