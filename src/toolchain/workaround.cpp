#include "toolchain/workaround.hpp"

#include <fmt/format.h>

namespace hexlm {

std::optional<std::string> Workarounds::apply(const Culprit& culprit) {
  const auto& [fault, part] = culprit;
  for (const StaticNode& node : part.nodes) {
    const auto origin = std::ranges::find(graph_.nodes, part.origins[node.origin].name, &Node::name);
    std::optional<std::string> change;
    if (fault.kind == FaultKind::CoarseRange) {
      if (node.op == HtpOp::Conv) change = expose_input(graph_.weights[node.weight]);
    } else if (origin != graph_.nodes.end() && origin->is<Attention>()) {
      change = regroup(*origin->as<Attention>());
      if (!change && node.op == HtpOp::MaskedSoftmax) change = add_masks();
    } else if (node.op == HtpOp::Conv && !node.as_int8) {
      change = lower_as_int8(graph_.weights[node.weight]);
    }
    if (change) return change;
  }
  return std::nullopt;
}

std::optional<std::string> Workarounds::apply(const RangeFaultFound& found) {
  if (!found.op.narrow_weight.empty()) return keep_16_bits(found.op.narrow_weight);
  return found.clips ? widen_range(found.op.range) : std::nullopt;
}

std::vector<WeightId> Workarounds::same_shape_as(const Weight& weight) const {
  std::vector<WeightId> found;
  for (WeightId id = 0; id < std::ssize(graph_.weights); ++id) {
    if (graph_.weights[id].rows == weight.rows && graph_.weights[id].columns == weight.columns) found.push_back(id);
  }
  return found;
}

/// The compiler sees shapes and not names, so it would fail on the others of that shape next.
std::optional<std::string> Workarounds::lower_as_int8(const Weight& failing) {
  if (block_of(failing.format) == 0) return std::nullopt;
  std::vector<WeightId> weights = same_shape_as(failing);
  std::erase_if(weights, [&](WeightId id) { return graph_.weights[id].format != failing.format; });
  plan_.as_int8.insert(weights.begin(), weights.end());
  return fmt::format("the {} weights of [{}, {}] go to the NPU as int8, with the same values in nearly twice the bytes",
                     weights.size(), failing.rows, failing.columns);
}

std::optional<std::string> Workarounds::regroup(const Attention& op) {
  for (const AttentionForm form : {AttentionForm::Heads, AttentionForm::Groups}) {
    const auto changes = [&](const ChunkShape& shape) {
      return ChunkShape{shape.rows, shape.past, form}.heads_at_once(op) != shape.heads_at_once(op);
    };
    if (!tried_.insert(form).second || std::ranges::none_of(plan_.layout.shapes, changes)) continue;
    for (ChunkShape& shape : plan_.layout.shapes) shape.attention = form;
    return fmt::format("all graphs have --attention {}", name_of(form));
  }
  return std::nullopt;
}

std::optional<std::string> Workarounds::add_masks() {
  if (!tried_.insert(AttentionForm::Whole).second) return std::nullopt;
  for (ChunkShape& shape : plan_.layout.shapes) shape.attention = AttentionForm::Whole;
  return "all graphs have --attention whole, which adds its masks and has one scale for a layer's keys or values";
}

/// A row that is quiet in one layer is so in its neighbours too.
std::optional<std::string> Workarounds::expose_input(const Weight& failing) {
  const std::vector<WeightId> weights = same_shape_as(failing);
  if (plan_.exposed_inputs.contains(weights.front())) return std::nullopt;
  plan_.exposed_inputs.insert(weights.begin(), weights.end());
  return fmt::format("what the {} weights of [{}, {}] read is an output of every graph, and is compared on its own",
                     weights.size(), failing.rows, failing.columns);
}

std::optional<std::string> Workarounds::keep_16_bits(const std::string& weight) {
  for (Node& node : graph_.nodes) {
    auto* linear = std::get_if<Linear>(&node.op);
    if (linear == nullptr || linear->activation_bits == 16 || graph_.weights[linear->weight].name != weight) continue;
    linear->activation_bits = 16;
    return fmt::format("{} has 16-bit activations", node.name);
  }
  return std::nullopt;
}

/// By a fixed factor, and not to what was seen: a range that was fitted to the checks' text would always pass them.
std::optional<std::string> Workarounds::widen_range(const RangeId& id) {
  constexpr float kFactor = 4;
  constexpr size_t kMostRanges = 8;  // if more clip, the calibration as a whole is at fault
  const auto node = std::ranges::find(graph_.nodes, id.node, &Node::name);
  if (node == graph_.nodes.end() || widened_ranges_.size() == kMostRanges ||
      std::ranges::count(widened_ranges_, id) > 0)
    return std::nullopt;
  widened_ranges_.push_back(id);
  const auto widen = [](Range& range) { range = {-kFactor * range.peak(), kFactor * range.peak()}; };
  std::string part;
  if (id.of == RangeId::Of::Output) {
    widen(node->range);
  } else if (auto& op = std::get<Attention>(node->op); id.of == RangeId::Of::Scores) {
    std::ranges::for_each(op.top_scores, widen);
    part = "the scores of ";
  } else {
    const bool keys = id.of == RangeId::Of::Keys;
    widen((keys ? op.keys : op.values).at(id.head));
    part = fmt::format("the {} of head {} of ", keys ? "keys" : "values", id.head);
  }
  return fmt::format("the range of {}{} is {} times as wide", part, node->name, kFactor);
}

}  // namespace hexlm
