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

/// The Experts node of a layer, if it has one. A graph ends there, since the host does the routing.
std::optional<ValueId> experts_in(const Graph& graph, int layer);

/// The layers that one static graph computes.
struct LayerSpan {
  int first = 0;
  int end = 0;
  int binary = 0;
};

std::vector<LayerSpan> graph_spans(const Graph& graph, const Plan& plan);

/// What a phone holds for one sequence, without the buffer that graphs spill into.
struct PhoneMemory {
  int context = 0;
  int64_t kv_bytes = 0;
  int64_t bytes = 0;  // with the binaries, the embedding table and the other buffers
};

/// What a phone holds more while it encodes an image.
int64_t tower_memory(const Graph& tower, const Plan& plan);

/// For each length of the layout, shortest first.
std::vector<PhoneMemory> phone_memory(const Graph& graph, const Plan& plan);

// What Qualcomm's compiler makes of a layer. The factors are fitted to QAIRT 2.51's binaries.

inline constexpr int64_t kBytesOfAnyGraph = 36'000;

struct LayerSizes {
  int64_t binary = 0;
  int64_t compiler = 0;  // the memory that it holds until the binary is saved
};

/// Over all the graphs that the plan's layout gives the layer.
LayerSizes predict_sizes(const Graph& graph, int layer, const Plan& plan, double int8_budget);

}  // namespace hexlm
