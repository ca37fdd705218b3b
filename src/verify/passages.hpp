#pragma once

#include "package/recording.hpp"
#include "text/codec.hpp"

// Built-in text on which builds are judged. Calibration never sees it.
namespace hexlm {

/// Prose, a conversation, code and Chinese, with logits wanted for every row.
Script reference_script(const TextCodec& codec, int max_context);

/// The same text in one sequence that fills the context, by turns in chunks of changing length and row by row.
Script context_script(const TextCodec& codec, int context, int chunk);

/// A few rows, then a whole chunk behind them, then two single rows: each graph runs with and on a filled cache.
Script probe_script(const TextCodec& codec, int context, int chunk);

/// How many bits the model needs for a byte of plain English. Working models need about 1, and random ones over 3.
double bits_per_byte(const Model& model, const TextCodec& codec, Reporter& reporter);

inline constexpr double kMostCoherentBitsPerByte = 2.0;

}  // namespace hexlm
