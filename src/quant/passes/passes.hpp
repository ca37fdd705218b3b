#pragma once

#include "base/choices.hpp"
#include "base/progress.hpp"
#include "base/thread_pool.hpp"
#include "cpu/evaluate.hpp"
#include "graph/graph.hpp"
#include "quant/calibration/calibration.hpp"
#include "quant/recipe.hpp"
#include "quant/storage/storage.hpp"

// The passes from a float graph to a quantized and calibrated one. Each has a source file of its own.
namespace hexlm {

enum class Method { Gptq, Nearest };
inline const Choices<Method> kMethods = {"the method", {{"gptq", Method::Gptq}, {"nearest", Method::Nearest}}};

/// The passes from a checkpoint to a package, in their order. The quantizer has all but the first.
/// Method::Nearest neither rotates nor balances, and only a recipe with 8-bit activations narrows.
enum class Pass { Import, Rotate, Balance, Round, Calibrate, Narrow };

/// How much text the method is worth giving.
CalibrationSize calibration_size(const Graph& graph, const Recipe& recipe, Method method);

struct QuantizeJob {
  Recipe recipe;
  Method method = Method::Gptq;
  std::vector<Window> windows;
  std::vector<Window> openings;  // of other kinds of text or pictures, which the ranges must hold too
};

/// Roughly, in the time of one window's way through the model in int8, once the job has so many windows.
double expected_time(Pass pass, const Graph& graph, const QuantizeJob& job, size_t windows);

/// Runs the passes from `first` to `last`. All of them take a float graph to a quantized and calibrated one.
Graph quantize_graph(Graph graph, const QuantizeJob& job, const WeightStore& store, const Journal& journal,
                     ThreadPool& pool, Reporter& reporter, Pass first = Pass::Rotate, Pass last = Pass::Narrow);

/// Ends the name of the square matrix before a tied head.
inline constexpr const char* kRotatedGain = ".rotated_gain";

/// Rotates the residual stream and each head's values, which spreads outliers over all channels and leaves the logits
/// as they are. The norms' gains go into the weights that read them. A tied head stays tied, behind one new square
/// matrix. A graph that this would change is left alone, with a note.
///
/// Where branches end in a norm, the stream stays, and a Hadamard node rotates the input of each branch instead.
void rotate(Graph& graph, const WeightStore& store, ThreadPool& pool, Reporter& reporter);

bool can_rotate_stream(const Graph& graph);

/// Makes a tower's embeddings fit a text model that has been rotated.
void rotate_embeddings(Graph& tower, const WeightStore& store, ThreadPool& pool);

/// The inner channels of a gated MLP cannot be rotated, but they can be scaled and reordered without changing the
/// logits. This moves size from loud channels into the down projection's weights, and sorts them from quiet to loud:
/// a block then holds weights of like size, and rounding meets the loudest first.
///
/// A Scale without a gain before a linear gets one that turns its loud channels down.
void balance_mlps(Graph& graph, std::span<const Window> windows, const WeightStore& store, ThreadPool& pool,
                  Reporter& reporter);

/// Gives the channels the order and the scales that they have in `example`, which was quantized from this graph.
void balance_like(Graph& graph, const Graph& example, const WeightStore& store, ThreadPool& pool, Reporter& reporter);

/// Turns the graph's `updates` into nodes, with weights of that format. It comes behind the rounding, so the other
/// weights are those that the model would have without adapters.
Graph attach_adapters(Graph graph, WeightFormat format);

/// For the ranges, with each adapter: some of the job's text, and the adapter's own answers to the openings.
std::vector<Window> adapter_windows(const Graph& graph, const QuantizeJob& job, ThreadPool& pool, Reporter& reporter);

/// Sets the ranges from which the NPU's static encodings follow, by running the graph as it is on the windows.
/// Throws, naming the node, if a value is not finite.
void calibrate_ranges(Graph& graph, const std::vector<Window>& windows, ThreadPool& pool, Reporter& reporter,
                      LinearInputs linear_inputs = LinearInputs::Float);

/// Gives linears 8-bit activations until the recipe's `activation_kl` is spent, those first that cost the least
/// divergence for their arithmetic. One whose outliers make the steps of its calibrated ranges coarse stays at 16 bits.
void narrow_activations(Graph& graph, const Recipe& recipe, std::span<const Window> windows, ThreadPool& pool,
                        Reporter& reporter);

/// The linears and experts that have 16-bit activations, if any has 8.
std::vector<ValueId> kept_at_16_bits(const Graph& graph);

}  // namespace hexlm
