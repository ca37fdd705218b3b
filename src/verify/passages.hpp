#pragma once

#include "npu/program.hpp"
#include "package/recording.hpp"
#include "text/codec.hpp"

// Built-in text on which builds are judged. Calibration never sees it.
namespace hexlm {

/// Prose, a conversation, code and Chinese, with logits wanted for every row.
Script reference_script(const TextCodec& codec, int max_context);

/// The same text in one sequence that fills the context, by turns in chunks of changing length and row by row.
/// The last launch of each schedule is on as full a cache as it can take.
Script context_script(const TextCodec& codec, const Program& program);

/// A few rows, then a whole chunk behind them, then a single row: graphs run on what others left in the cache.
Script probe_script(const TextCodec& codec, const Program& program);

/// How many bits the model needs for a byte of plain English. Working models need about 1, and random ones over 3.
double bits_per_byte(const Model& model, const TextCodec& codec, Reporter& reporter);

inline constexpr double kMostCoherentBitsPerByte = 2.0;

}  // namespace hexlm
