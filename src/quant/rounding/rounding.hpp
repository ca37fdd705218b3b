#pragma once

#include "base/progress.hpp"
#include "base/thread_pool.hpp"
#include "cpu/evaluate.hpp"
#include "graph/graph.hpp"
#include "quant/storage/storage.hpp"

// The ways of giving weights their formats.
namespace hexlm {

/// Rounds each value to the nearest that the format holds.
Weight round_to_nearest(const Weight& weight, WeightFormat format);

/// The same for each weight that does not have its format yet.
void round_to_nearest(Graph& graph, const std::vector<WeightFormat>& formats, ThreadPool& pool, Reporter& reporter);

/// The graph with its linears in int8, on disk. It runs two to four times as fast, and is near enough to the float
/// model to stand in for it where 4 bits are the aim.
Graph int8_stand_in(Graph graph, const WeightStore& store, ThreadPool& pool, Reporter& reporter);

/// Some output channels of a weight, and how errors in them combine in the loss.
struct OutputBlock {
  std::vector<int> rows;  // from the least to the most sensitive
  Matrix lower;           // the Cholesky factor of their Fisher information, in that order
};

/// Measures every linear and expert but the head, by gradients of tokens that the float model itself draws. Returns for
/// each weight the KL divergence that rounding it would cause, up to a common factor. Their output blocks go into the
/// journal.
std::vector<double> measure_curvatures(const Graph& graph, std::span<const Window> windows, const Journal& journal,
                                       ThreadPool& pool, Reporter& reporter);

/// Each row of the weight is in one. None if it was not measured, or its rows do not go together.
std::vector<OutputBlock> read_output_blocks(const Journal& journal, int layer, WeightId id);

/// Rounds W to the Q that makes (W - Q) * L + offsets small, where `upper` is the transpose of L, the Cholesky factor
/// of the inputs' Gram matrix. That is GPTQ: each weight makes up for the errors of those rounded before it in its
/// row. A block's integer scale is the best of several, each tried to the end.
///
/// With `outputs`, rows also make up for the errors of the rows before them, where the loss couples them.
Weight round_with_feedback(const Weight& weight, WeightFormat format, const Matrix& upper, Matrix offsets,
                           std::span<const OutputBlock> outputs, ThreadPool& pool);

/// Gives each weight its format, one linear after the other. Each is fitted to the inputs that the quantized model
/// really gives it and to the outputs of the float model, and so makes up for part of the error before it.
/// `guide` is that model, or its stand-in. Finished layers go into the journal, and a later call goes on behind them.
Graph round_layer_by_layer(const Graph& graph, const Graph& guide, const std::vector<WeightFormat>& formats,
                           std::span<const Window> windows, const Journal& journal, ThreadPool& pool,
                           Reporter& reporter);

// What those methods have in common.

inline constexpr float kTopBlockScale = 16;

/// The largest integer of a format, whose lowest is one further from zero.
constexpr float top_integer(int block) { return block == 0 ? 127 : 7; }

/// Written so that loops over it vectorize.
inline float round_to_integer(float value, float top) {
  constexpr float kDropsFraction = 0x1.8p23F;
  return std::min(std::max(-top - 1, value), top) + kDropsFraction - kDropsFraction;
}

/// The step at which the integers just hold the values.
float step_to_hold(std::span<const float> values, float top);

/// A matrix of zeros, with the channel scales that `headroom` times the weight's values need.
IntegerMatrix start_rounding(const Weight& weight, WeightFormat format, float headroom = 1);

/// Gives the HTP no channel scale that it would get wrong: a channel of zeros takes the largest scale of the others.
void lift_dead_channels(IntegerMatrix& matrix);

}  // namespace hexlm
