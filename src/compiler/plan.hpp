#pragma once

#include <set>

#include "compiler/layout.hpp"

namespace hexlm {

/// The layers of one context binary. Layer Graph::layers() is the head.
struct Shard {
  int first = 0;
  int end = 0;
  int graphs = 0;
  int64_t bytes = 0;           // predicted, of the binary
  int64_t compiler_bytes = 0;  // predicted, of the memory for compiling and simulating it
  int64_t loader_bytes = 0;    // that the phone's loader sets aside for its graphs
  int64_t buffer_bytes = 0;    // predicted, of its KV cache at the longest context and its graphs' outputs

  /// What it takes of the DSP's addresses, without the buffer that graphs spill into.
  int64_t footprint() const { return bytes + loader_bytes + buffer_bytes; }
};

/// A build before it is made. It follows from shapes and formats alone.
struct Plan {
  Layout layout;
  bool share_weights = true;
  std::vector<Shard> shards;
  int loader_megabytes = 0;
  std::set<WeightId> as_int8;         // LPBQ weights that Qualcomm's compiler has failed on
  std::set<WeightId> exposed_inputs;  // whose convolution's input is an output of every graph
  std::vector<std::string> notes;     // on where it departs from the defaults or the options

  /// An expert's graph is bound by reading its weights, so this many rows cost little more than one.
  static constexpr int kExpertRows = 32;
  static constexpr int kExpertVtcmMegabytes = 2;  // costs it nothing, and lets hundreds fit the loader's budget
};

/// Throws, with the remedy, if the model cannot go to the NPU with these options. The graph needs no data.
/// `int8_budget` is the share by which quantization will yet let the 4-bit weights grow.
Plan make_plan(const Graph& graph, const LayoutOptions& options, double int8_budget = 0);

/// The Experts node of a layer, if it has one.
std::optional<ValueId> experts_in(const Graph& graph, int layer);

/// The nodes that one static graph computes. It ends with its shard, or where the host has to step in.
struct GraphSpan : NodeSpan {
  int binary = 0;
};

std::vector<GraphSpan> graph_spans(const Graph& graph, const Plan& plan);

bool attends_in(const Graph& graph, NodeSpan nodes);

/// The shape whose graph computes the nodes in a schedule of this one. Without attention the context makes no
/// difference, so shapes of the same rows share the first one's graph.
ChunkShape serving_shape(const Graph& graph, const Layout& layout, NodeSpan nodes, const ChunkShape& shape);

// What Qualcomm's compiler makes of a layer. The factors are fitted to QAIRT 2.51's binaries.

inline constexpr int64_t kBytesOfAnyGraph = 36'000;

/// Its need is a prediction, and the checks and other programs want memory too.
inline constexpr double kCompilersShareOfMemory = 0.8;

struct LayerSizes {
  int64_t binary = 0;
  int64_t compiler = 0;  // the memory that it holds until the binary is saved
  int64_t buffers = 0;   // its states and its outputs, for one sequence
};

/// In a sequence of that length.
int64_t state_bytes(const State& state, int length);

/// Over all the graphs that the plan's layout gives the layer.
LayerSizes predict_sizes(const Graph& graph, int layer, const Plan& plan, double int8_budget);

}  // namespace hexlm
