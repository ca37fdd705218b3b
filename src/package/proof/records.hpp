#pragma once

#include "base/sketch.hpp"
#include "image/image.hpp"
#include "package/proof/recording.hpp"

// What a package keeps, so that later compiles and devices can be checked.
namespace hexlm {

/// What a package keeps of the float model, for later compiles to compare with.
struct Reference {
  struct Answer {
    Tokens prompt;
    Tokens tokens;  // greedy
  };

  /// An op's output on the same inputs, with either weights: see verify/weight_check.hpp.
  struct Outputs {
    Sketch in_float;
    Sketch rounded;
  };

  Recording logits;
  std::vector<Answer> answers;
  std::map<std::string, Outputs> ops;  // by name

  // A tower has these in place of logits and answers.
  std::optional<Image> picture;
  Matrix embeddings;

  static Reference read(const fs::path& path);
  void write(const fs::path& path) const;
};

/// Known answers for one build: what Qualcomm's simulator gave for a script whose feeds take one chunk each.
struct Probes {
  /// The first ones, which go through every shard and fill no cache.
  static constexpr size_t quick_feeds(bool of_tower) { return of_tower ? 1 : 3; }
  static constexpr int kSketchSize = 32;

  Recording logits;
  std::vector<float> streams;  // for each chunk and each layer, a sketch of the residual stream behind it
  std::vector<float> cached;   // for each chunk, a sketch of each KV head's new keys and of its new values
  /// Of a tower, whose script follows from it. That has no logits: its output counts as one more layer's stream.
  std::optional<Image> picture;

  static Probes read(const fs::path& path);
  void write(const fs::path& path) const;

  /// The same with only the quick feeds.
  Probes quick() const;
};

}  // namespace hexlm
