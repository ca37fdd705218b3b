#pragma once

#include <functional>
#include <optional>

#include "backend/backend.hpp"
#include "base/error.hpp"
#include "formats/safetensors.hpp"

namespace hexlm {

/// One call of Sequence::forward.
struct Feed {
  Tokens tokens;
  int output_rows = 1;

  /// The rows before it; by default all that there are. More than that are made by repeating those.
  std::optional<int> past;
  // Optional, and not kept in a package.
  NamedRows inputs;
  std::vector<Position> positions;

  AdapterId adapter = kNoAdapter;
};

/// A window as a sequence of its own.
inline Feed feed_of(Window window, int output_rows) {
  return {std::move(window.tokens), output_rows, /*past=*/0, std::move(window.inputs), std::move(window.positions)};
}

using Script = std::vector<Feed>;

inline Script with_adapter(AdapterId adapter, Script script) {
  for (Feed& feed : script) feed.adapter = adapter;
  return script;
}

/// Calls `on_row(index, logits)` for each wanted row, which it counts through the whole script.
/// What lies beyond the model's context is left out.
void play(const Model& model, const Script& script, Reporter& reporter,
          const std::function<void(int, std::span<const float>)>& on_row);

struct Agreement {
  int rows = 0;
  double kl = 0;    // the mean
  double top1 = 0;  // how often both pick the same token
  double median_kl = 0;
  double cosine = 0;  // the mean; of an embedder, in the place of the three above
};

/// What a model answered to a script: for each row, its likeliest tokens. Small enough to ship in a package.
struct Recording {
  static constexpr int kKept = 64;

  Script script;  // all of one adapter
  int kept = 0;   // for each row; kKept unless the vocabulary is smaller
  Tokens tokens;
  std::vector<float> logprobs;
  Matrix vectors;  // of an embedder, in the place of the three above

  static Recording make(const Model& model, Script script, Reporter& reporter);
  static Recording from_tensors(const TensorMap& tensors);
  TensorMap to_tensors() const;

  /// Plays the script again. The KL divergence counts all tokens that were not kept as one, so it errs on the low side.
  Agreement compare(const Model& model, Reporter& reporter) const;
};

template <class T>
std::vector<T> values_named(const TensorMap& tensors, const std::string& name, DType dtype) {
  const auto found = tensors.find(name);
  if (found == tensors.end() || found->second.dtype != dtype) throw Error("it lacks {} as {}", name, name_of(dtype));
  return values_of<T>(found->second);
}

}  // namespace hexlm
