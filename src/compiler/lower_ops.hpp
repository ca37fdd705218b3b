#pragma once

#include <array>
#include <functional>
#include <map>

#include "compiler/interface.hpp"
#include "compiler/writer.hpp"
#include "npu/static_graph.hpp"

// The first pass of lowering: HTP ops for each op of the graph.
namespace hexlm {

/// Appends the layers from `first` up to, but without, `end`. Layer Graph::layers() is the head, which stands alone.
/// Only the last may have experts: the graph then ends with all that MixExperts needs.
void lower_layers(const Graph& graph, int first, int end, const GraphInterface& interface, StaticGraph& target);

void lower_expert(const Graph& graph, ValueId experts, int expert, const GraphInterface& interface,
                  StaticGraph& target);

/// The value that the experts' output is added to.
ValueId stream_before_experts(const Graph& graph, ValueId experts);

/// Writes the attention nodes of one static graph.
class AttentionLowering {
 public:
  AttentionLowering(const GraphInterface& interface, StaticWriter& out) : interface_(interface), out_(out) {}

  /// All are given, and returned, head by head. With a state, the keys and values have its rows before the chunk's.
  Slices run(const Node& node, const Slices& queries, const Slices& keys, const Slices& values);
  Slices run_in_tiles(ValueId id, const Node& node, const Slices& queries, const Slices& keys, const Slices& values);

 private:
  /// `name` gives a tensor's name from what it holds. The mask is optional.
  TensorId attend(const Node& node, const std::function<std::string(std::string_view)>& name, const Encoding& scores,
                  const std::array<TensorId, 3>& qkv, std::optional<TensorId> mask);
  TensorId mask_for(const Node& node, int heads);

  const GraphInterface& interface_;
  StaticWriter& out_;
  std::map<std::string, TensorId> masks_;
};

}  // namespace hexlm
