#include "toolchain/workaround.hpp"

#include <fmt/format.h>

namespace hexlm {

std::optional<std::string> Workarounds::apply(const StaticGraph& part, Plan& plan) {
  for (const StaticNode& node : part.nodes) {
    const auto origin = std::ranges::find(graph_.nodes, part.origins[node.origin].name, &Node::name);
    std::optional<std::string> change;
    if (node.op == HtpOp::Conv && !node.as_int8) change = widen(graph_.weights[node.weight], plan);
    if (origin != graph_.nodes.end() && origin->as<Attention>() != nullptr)
      change = regroup(*origin->as<Attention>(), plan);
    if (change) return change;
  }
  return std::nullopt;
}

/// The compiler sees shapes and not names, so it would fail on the others of that shape next.
std::optional<std::string> Workarounds::widen(const Weight& failing, Plan& plan) const {
  if (block_of(failing.format) == 0) return std::nullopt;
  int count = 0;
  for (WeightId id = 0; id < std::ssize(graph_.weights); ++id) {
    const Weight& weight = graph_.weights[id];
    if (weight.rows != failing.rows || weight.columns != failing.columns || weight.format != failing.format) continue;
    plan.as_int8.insert(id);
    ++count;
  }
  return fmt::format("the {} weights of [{}, {}] go to the NPU as int8, with the same values in nearly twice the bytes",
                     count, failing.rows, failing.columns);
}

std::optional<std::string> Workarounds::regroup(const Attention& op, Plan& plan) {
  for (const AttentionForm form : {AttentionForm::Heads, AttentionForm::Groups}) {
    const auto changes = [&](const ChunkShape& shape) {
      return ChunkShape{shape.rows, shape.past, form}.heads_at_once(op) != shape.heads_at_once(op);
    };
    if (!tried_.insert(form).second || std::ranges::none_of(plan.layout.shapes, changes)) continue;
    for (ChunkShape& shape : plan.layout.shapes) shape.attention = form;
    return fmt::format("all graphs have --attention {}", name_of(form));
  }
  return std::nullopt;
}

}  // namespace hexlm
