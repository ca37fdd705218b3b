#pragma once

#include "backend/backend.hpp"
#include "text/codec.hpp"

namespace hexlm {

/// With the token that an embedder pools. A special token in the text stays text.
Tokens encode_for_embedding(std::string_view text, const TextCodec& codec);

/// A row for each text: the first `dimensions` channels of its last token's output, or all for 0, at unit length.
/// Throws before any work if the model is no embedder, or a text does not fit the context; 0 is the model's own.
Matrix embed(const Model& model, std::span<const Tokens> texts, int dimensions, int context, Reporter& reporter);

}  // namespace hexlm
