#pragma once

#include <optional>
#include <set>

#include "compiler/plan.hpp"
#include "npu/static_graph.hpp"

namespace hexlm {

/// Other lowerings of the ops that Qualcomm's compiler fails on. Each is tried once.
class Workarounds {
 public:
  explicit Workarounds(const Graph& graph) : graph_(graph) {}

  /// Changes the plan so that the failing part is lowered in another way, and says how. Nothing if there is none left.
  std::optional<std::string> apply(const StaticGraph& part, Plan& plan);

 private:
  std::optional<std::string> widen(const Weight& failing, Plan& plan) const;
  std::optional<std::string> regroup(const Attention& op, Plan& plan);

  const Graph& graph_;
  std::set<AttentionForm> tried_;
};

}  // namespace hexlm
