#pragma once

#include <optional>

#include "backend/backend.hpp"
#include "text/codec.hpp"

namespace hexlm {

/// Tokens to run from an empty sequence, and which of them the model has to predict.
struct Exercise {
  Tokens tokens;
  std::vector<int> scored;  // ascending, and above 0
};

/// llama.cpp's method, so that figures compare: consecutive windows, each scored on its last `rows / 2 - 1` tokens.
/// At most `most` of them; 0 for all.
std::vector<Exercise> text_exercises(const TextCodec& codec, std::string_view text, int rows, int most);

/// One for each of the assistant's turns, behind the prompt that a chat would give it. It is scored on its own
/// tokens, up to the one that ends the turn.
std::vector<Exercise> chat_exercises(const TextCodec& codec, std::span<const Message> messages,
                                     const std::string& tools_json, Reporter& reporter);

struct Score {
  int tokens = 0;
  double perplexity = 0;

  // Only with a reference.
  std::optional<double> reference_perplexity;
  std::optional<double> kl;    // the mean divergence from the reference
  std::optional<double> top1;  // how often both pick the same token
};

/// Of each row with the same row of the other. Throws unless the shapes are equal.
double mean_cosine(const Matrix& found, const Matrix& expected);

/// `reference` may be null, or the model itself.
Score score(const Model& model, const Model* reference, const std::vector<Exercise>& exercises, Reporter& reporter);

}  // namespace hexlm
