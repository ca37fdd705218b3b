#pragma once

#include <optional>
#include <set>

#include "compiler/plan.hpp"
#include "verify/diagnosis/isolate.hpp"
#include "verify/gates/op_errors.hpp"

namespace hexlm {

/// The known remedies for what verification finds. Each is tried once. It changes the plan, or the ranges and widths
/// of the graph's activations, and says how. Nothing means that no remedy is left.
class Workarounds {
 public:
  Workarounds(Graph& graph, Plan& plan) : graph_(graph), plan_(plan) {}

  /// For a part that Qualcomm's compiler fails on, or computes differently.
  std::optional<std::string> apply(const Culprit& culprit);

  /// For a range that loses too much.
  std::optional<std::string> apply(const RangeFaultFound& found);

 private:
  std::optional<std::string> lower_as_int8(const Weight& failing);
  std::optional<std::string> regroup(const Attention& op);
  std::optional<std::string> add_masks();
  std::optional<std::string> expose_input(const Weight& failing);
  std::optional<std::string> keep_16_bits(const std::string& weight);
  std::optional<std::string> widen_range(const RangeId& id);

  std::vector<WeightId> same_shape_as(const Weight& weight) const;

  Graph& graph_;
  Plan& plan_;
  std::set<AttentionForm> tried_;
  std::vector<RangeId> widened_ranges_;
};

}  // namespace hexlm
