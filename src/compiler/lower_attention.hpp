#pragma once

#include <map>

#include <array>
#include <functional>
#include "compiler/interface.hpp"
#include "compiler/writer.hpp"

namespace hexlm {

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
