#include "verify/gates/weight_check.hpp"

#include "quant/math/walk.hpp"

namespace hexlm {
namespace {

constexpr int kFloatSketch = 256;
constexpr int kRoundedSketch = 16;

/// Every expert gets every row.
void visit_weighted_ops(const Graph& graph, const Window& window, ThreadPool& pool, Reporter& reporter,
                        const NodeObserver& visit) {
  const auto if_weighted = [&](const NodeResult& at) {
    if (!weights_of(at.node.op).empty()) visit(at);
  };
  const Window adapted = graph.with_adapter(kAdaptersInTurn, window);
  walk(graph, {&adapted, 1}, "comparing weights", pool, reporter, [&](const NodeResult& at) {
    const auto* mixture = at.node.as<Experts>();
    if (mixture == nullptr) return if_weighted(at);
    for (int expert = 0; expert < std::ssize(mixture->experts); ++expert)
      walk_expert(graph, at.node, expert, *at.inputs[0], LinearInputs::Float, pool, if_weighted);
  });
}

/// Rows count alike, though a first token's inputs are far larger than the others'.
Sketch sketch_output(const NodeResult& at, Matrix output, int size) {
  for (int row = 0; row < output.rows && at.node.is<Linear>(); ++row) {
    const float length = length_of(at.inputs[0]->row(row));
    for (float& value : output.row(row)) value /= length;
  }
  return make_sketch(output.values, size);
}

/// Behind 4-bit weights an int8 one has their limit, since it is made to offset the errors of the layers before it.
double most_error(WeightFormat format, bool follows_4_bits) {
  if (format == WeightFormat::Float) return 0.01;
  return block_of(format) != 0 || follows_4_bits ? 0.5 : 0.15;
}

}  // namespace

void sketch_float_ops(const Graph& quantized, const Graph& unrounded, const Window& passage, Reference& reference,
                      ThreadPool& pool, Reporter& reporter) {
  const auto record = [&](const NodeResult& at) {
    const Node& node = at.node;
    reference.ops[node.name] = {sketch_output(at, evaluate(unrounded, node, at.inputs, passage, pool), kFloatSketch),
                                sketch_output(at, at.output, kRoundedSketch)};
    for (const WeightId id : weights_of(node.op)) unrounded.weights[id].page_out();
  };
  visit_weighted_ops(quantized, passage, pool, reporter, record);
}

void check_weights(const Graph& quantized, const Window& passage, const Reference& reference, Recipe recipe,
                   std::vector<WeightError>& errors, ThreadPool& pool, Reporter& reporter) {
  constexpr double kMostChange = 0.005;  // another machine's exp and cos differ by far less
  const auto compare = [&](const NodeResult& at) {
    const Node& node = at.node;
    const Weight& weight = quantized.weights[weights_of(node.op).front()];
    const auto recorded = reference.ops.find(node.name);
    if (recorded == reference.ops.end() || recorded->second.in_float.size() != kFloatSketch ||
        recorded->second.rounded.size() != kRoundedSketch) {
      throw Error("the record of the float model lacks {}", node.name).with_hint("quantize the checkpoint again.");
    }
    const auto distance_from = [&](const Sketch& expected) {
      return relative_distance(sketch_output(at, at.output, static_cast<int>(expected.size())), expected);
    };
    const double limit = most_error(weight.format, std::ranges::any_of(errors, &WeightError::has_4_bits));
    const WeightError& op =
        errors.emplace_back(WeightError{node.layer, node.name, weight.name, distance_from(recorded->second.in_float),
                                        limit, block_of(weight.format) != 0});
    const double change = distance_from(recorded->second.rounded);
    if (op.error <= op.limit && change <= kMostChange) return;
    Fault fault{FaultKind::Weights, op.layer, op.op};
    fault.evidence =
        fmt::format("on the same inputs, its output is {:.0f}% away from the float model's (limit for {}: {:.0f}%)",
                    100 * op.error, name_of(weight.format), 100 * op.limit);
    if (change > kMostChange) {
      fault.evidence += fmt::format(", and has changed by {:.1f}% since it was quantized", 100 * change);
      fault.remedy = "quantize the checkpoint again, and leave the package's files as they are.";
    } else {
      recipe.overrides.push_back({weight.name, WeightFormat::Int8});
      fault.remedy = "compile the checkpoint again with " +
                     (op.has_4_bits ? recipe.option() : "the other --method, or other --calibration text.");
    }
    throw FaultFound(fault);
  };
  visit_weighted_ops(quantized, passage, pool, reporter, compare);
}

Fault blame_weights(const std::vector<WeightError>& errors, Recipe recipe, const std::string& evidence) {
  recipe.budget = std::max(0.25, 2 * recipe.budget);
  return {
      FaultKind::Weights,
      std::nullopt,
      "",
      "",
      evidence + ". No single op is beyond its own limit; `hexlm quantize` and then `hexlm eval --tensors` rank them",
      std::ranges::none_of(errors, &WeightError::has_4_bits)
          ? "8 bits are the most that the NPU takes, so raise --max-kl, or run the checkpoint on the CPU."
          : "compile the checkpoint again with --recipe w8a16, or give more of the most sensitive weights int8:\n"
            "--method gptq " +
                recipe.option()};
}

}  // namespace hexlm
