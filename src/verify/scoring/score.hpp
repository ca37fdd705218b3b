#pragma once

#include <optional>

#include "backend/backend.hpp"
#include "base/thread_pool.hpp"
#include "quant/storage/storage.hpp"
#include "text/codec.hpp"

// How far a model is from its reference on a text, and which tensors cause that.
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
Score score(const Model& model, const Model* reference, const std::vector<Exercise>& exercises, Reporter& reporter,
            AdapterId adapter = kNoAdapter);

/// One tensor's part of a KL divergence. It is negative where the tensor makes up for others' errors.
struct Blame {
  std::string tensor;  // routed experts count as one, with the format of the first
  WeightFormat format;
  int64_t bytes = 0;
  double kl = 0;
};

struct Attribution {
  double kl = 0;               // of the weights alone, with float activations
  std::vector<Blame> tensors;  // from the largest part down
};

/// Shares out the divergence of a quantized graph from the one that it was made from.
///
/// The divergence is nearly quadratic in the errors that the tensors add, so it is half the sum of each error times its
/// gradient. One backward pass gives them all.
Attribution attribute_divergence(const Graph& quantized, Graph original, std::span<const Exercise> exercises,
                                 const WeightStore& store, ThreadPool& pool, Reporter& reporter);

}  // namespace hexlm
