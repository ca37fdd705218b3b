#pragma once

#include <array>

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

  std::vector<Recording> adapters;  // the logits with each

  static Reference read(const fs::path& path);
  void write(const fs::path& path) const;
};

/// Tensors of one kind, chunk by chunk. Earlier releases wrote only the sketches.
struct Readings {
  std::vector<float> sketches;  // of the directions of each one's rows
  std::vector<float> sizes;     // the mean logarithm of their lengths
  std::vector<float> limits;    // two for each: how far its sketch may be off, and its size
};

/// Known answers for one build: what Qualcomm's simulator gave for a script whose feeds take one chunk each.
struct Probes {
  static constexpr int kSketchSize = 32;

  enum Kind {
    Streams,  // the residual stream behind each layer
    Cached,   // each KV head's new keys, and its new values
    Added,    // what each attention and each MLP adds to the stream, and the logits
  };
  static constexpr int kKinds = 3;

  Recording logits;
  std::array<Readings, kKinds> readings;

  // Of the first chunks, which have one row each: see engine/probe/known_rows.hpp.
  int known_chunks = 0;
  std::vector<std::byte> known_rows;
  std::vector<float> known_limits;

  /// Of a tower, whose script follows from it. That has no logits: its output counts as one more layer's stream.
  std::optional<Image> picture;

  static Probes read(const fs::path& path);
  void write(const fs::path& path) const;

  /// The same with only the quick feeds.
  Probes quick() const;
};

/// How many of a probe script's feeds are single rows at its start.
int leading_rows(const Script& script);

/// The first feeds, which go through every shard and fill no cache.
size_t quick_feeds(const Script& script, bool of_tower);

}  // namespace hexlm
