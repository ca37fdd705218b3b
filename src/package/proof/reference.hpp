#pragma once

#include "base/sketch.hpp"
#include "image/image.hpp"
#include "package/proof/recording.hpp"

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

}  // namespace hexlm
