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

  /// All are given, and returned, head by head.
  Parts run(ValueId id, const Node& node, const Parts& queries, const Parts& new_keys, const Parts& new_values);

 private:
  Parts run_in_tiles(ValueId id, const Node& node, const Parts& queries, const Parts& keys, const Parts& values);
  /// `name` gives a tensor's name from what it holds. The mask is optional.
  TensorId attend(const Node& node, const std::function<std::string(std::string_view)>& name, const Encoding& scores,
                  const std::array<TensorId, 3>& qkv, std::optional<TensorId> mask);
  Parts extend_cache(ValueId id, KvSide side, Parts heads);
  TensorId mask_for(const Attention& op, int heads);

  const GraphInterface& interface_;
  StaticWriter& out_;
  std::map<std::string, TensorId> masks_;
};

}  // namespace hexlm
