// Finds out why a layer on the simulator differs from the emulator, by running its parts on their own.
#include <cmath>

#include "base/sketch.hpp"
#include "npu/emulator.hpp"
#include "verify/diagnosis/isolate.hpp"
#include "verify/gates/samples.hpp"

namespace hexlm {
namespace {

constexpr double kLeastOpError = 0.005;  // a smaller one is the HTP's rounding

void copy_known(const Ports& from, const std::vector<Port>& to) {
  for (const std::vector<Port>* side : {&from.inputs, &from.outputs}) {
    for (const Port& port : to) {
      const auto known = std::ranges::find(*side, port.name, &Port::name);
      if (known != side->end()) std::ranges::copy(known->bytes, port.bytes.begin());
    }
  }
}

/// Writes the inputs of `part` as they were in a launch of the whole graph.
void fill_inputs(const StaticGraph& graph, const std::vector<Weight>& weights, const Ports& whole, const Ports& part,
                 ThreadPool& pool) {
  copy_known(whole, part.inputs);
  emulate(graph, weights, whole.inputs, pool, [&](const StaticNode& node, Matrix& steps) {
    const StaticTensor& tensor = graph.tensors[node.output];
    if (tensor.role == Role::Output) steps = load_steps(tensor, whole.outputs);
    const auto port = std::ranges::find(part.inputs, tensor.name, &Port::name);
    if (port != part.inputs.end()) tensor.encoding.store(steps.values, 1, port->bytes.data());
  });
}

/// The typical size of the smallest row, in steps.
double fewest_steps(const Matrix& steps) {
  double fewest = INFINITY;
  for (int row = 0; row < steps.rows; ++row)
    fewest = std::min(fewest, length_of(steps.row(row)) / std::sqrt(steps.columns));
  return fewest;
}

/// The typical difference in the row that differs most.
double most_steps_between(const Matrix& a, const Matrix& b) {
  double most = 0;
  for (int row = 0; row < a.rows; ++row)
    most = std::max(most, relative_distance(a.row(row), b.row(row)) * length_of(b.row(row)) / std::sqrt(a.columns));
  return most;
}

StaticGraph cut_out_layer(const StaticGraph& graph, int layer, bool exposes_all) {
  const auto first = std::ranges::lower_bound(graph.nodes, layer, {}, &StaticNode::layer);
  const auto end = std::ranges::upper_bound(graph.nodes, layer, {}, &StaticNode::layer);
  return cut_out(graph, static_cast<int>(first - graph.nodes.begin()), static_cast<int>(end - graph.nodes.begin()),
                 exposes_all);
}

class Inquiry {
 public:
  Inquiry(const Isolator& at, const StaticGraph& graph, const LayerError& difference, const Ports& ports)
      : at_(at),
        graph_(graph),
        ports_(ports),
        difference_(difference),
        layer_(cut_out_layer(graph, difference.layer, false)),
        open_(cut_out_layer(graph, difference.layer, true)),
        simulated_(open_),
        emulated_(open_) {
    fill_inputs(graph, at.weights, ports, simulated_.ports(), at.pool);
    copy_known(simulated_.ports(), emulated_.ports().inputs);
    emulate_launch(open_, at.weights, emulated_.ports(), at.pool, at.reporter);
  }

  Culprit run() const {
    const std::vector<LayerError> errors = simulate(open_, simulated_.ports());
    if (errors.empty()) {
      if (std::optional<Culprit> culprit = try_convolutions_from(first_node_of_layer())) return *culprit;
      return verdict(FaultKind::Unexplained,
                     "QNN fails on the layer when all its tensors are outputs, so its ops could not be compared");
    }
    std::vector<int> suspects;
    for (int node = 0; node < std::ssize(errors); ++node) {
      if (errors[node].error >= kLeastOpError) suspects.push_back(node);
    }
    std::ranges::stable_sort(suspects, std::greater<>(), [&](int node) { return errors[node].error; });
    for (const int node : suspects) {
      if (std::optional<Culprit> culprit = try_alone(node, errors[node])) return *culprit;
    }
    if (std::ranges::none_of(suspects, [&](int node) { return explains(effect_of(node, simulated_.ports())); })) {
      if (std::optional<Culprit> culprit = try_rounding()) return *culprit;
    }
    if (std::optional<Culprit> culprit = try_convolutions_from(failing_node(graph_) + 1)) return *culprit;
    if (explains(effect_of(failing_node(layer_), simulated_.ports())))
      return verdict(FaultKind::Unexplained,
                     "No op of the layer causes that on its own, and no row has so few steps that rounding would");
    return verdict(
        FaultKind::Compiler,
        "The layer is right when all its tensors are outputs, so the fault comes from how the compiler joins the ops");
  }

 private:
  int failing_node(const StaticGraph& graph) const {
    const auto is_failing = [&](const StaticNode& node) { return graph.label(node) == difference_.tensor; };
    return static_cast<int>(std::ranges::find_if(graph.nodes, is_failing) - graph.nodes.begin());
  }

  int first_node_of_layer() const {
    return static_cast<int>(std::ranges::find(graph_.nodes, difference_.layer, &StaticNode::layer) -
                            graph_.nodes.begin());
  }

  /// Compiles and executes a part. What QNN fails on has no errors.
  std::vector<LayerError> simulate(const StaticGraph& part, const Ports& ports) const {
    try {
      qnn::IsolatedContext(at_.target, {&part, 1}, at_.weights, false, at_.reporter)
          .execute(part.name, ports, at_.reporter);
    } catch (const qnn::GraphFailure&) {
      return {};
    }
    return compare_outputs(part, at_.weights, ports, at_.pool);
  }

  /// The error at the output that differs, if one node's result is taken from `results` and all else is emulated.
  double effect_of(int node, const Ports& results) const {
    const LaunchMemory memory(layer_);
    copy_known(emulated_.ports(), memory.ports().inputs);
    emulate(layer_, at_.weights, memory.ports().inputs, at_.pool, [&](const StaticNode& current, Matrix& steps) {
      const StaticTensor& tensor = layer_.tensors[current.output];
      if (current.output == layer_.nodes[node].output) steps = load_steps(tensor, results.outputs);
      if (tensor.role == Role::Output)
        tensor.encoding.store(steps.values, 1,
                              find_port(memory.ports().outputs, tensor.name, tensor.bytes()).bytes.data());
    });
    double effect = 0;
    for (const LayerError& output : compare_outputs(layer_, at_.weights, memory.ports(), at_.pool)) {
      if (output.tensor == difference_.tensor) effect = std::max(effect, output.error);
    }
    return effect;
  }

  /// Most of the difference, or more than enough to fail the layer.
  bool explains(double effect) const { return effect >= std::min(difference_.error / 2, 2 * kMostLayerError); }

  std::optional<Culprit> try_alone(int node, const LayerError& in_layer) const {
    constexpr double kCoarseSteps = 4;  // the HTP's ops are off by a step or two inside
    const StaticGraph alone = cut_out(open_, node, node + 1);
    const LaunchMemory memory(alone);
    copy_known(emulated_.ports(), memory.ports().inputs);
    const std::vector<LayerError> errors = simulate(alone, memory.ports());
    if (errors.empty()) return blame_failing(node, in_layer, alone);
    if (errors.front().error < kLeastOpError) return std::nullopt;
    const double effect = effect_of(node, memory.ports());
    if (!explains(effect)) return std::nullopt;

    Culprit culprit = verdict(FaultKind::Compiler,
                              fmt::format("Compiled on its own, this op differs by {:.1f}%, which causes {:.1f}% there",
                                          100 * errors.front().error, 100 * effect));
    Fault& fault = culprit.fault;
    fault.op = errors.front().tensor;
    // Tensors of 8 bits round alike on both sides, and a convolution is emulated exactly.
    const StaticTensor& input = alone.tensors.front();
    const bool is_fine = input.role == Role::Input && input.encoding.bits == 16 && !input.encoding.is_fp16 &&
                         alone.nodes.front().op != HtpOp::Conv;
    if (const double steps = is_fine ? fewest_steps(load_steps(input, memory.ports().inputs)) : INFINITY;
        steps < kCoarseSteps) {
      fault.kind = FaultKind::CoarseRange;
      fault.evidence += fmt::format(". A row of its input has values of only {:.1f} steps", steps);
      fault.remedy = kSpreadOutliers;
    } else {
      culprit.part = alone;
    }
    return culprit;
  }

  /// An op that overruns its memory gives wrong numbers in one graph, and crashes in another.
  std::optional<Culprit> blame_failing(int node, const LayerError& in_layer, const StaticGraph& alone) const {
    if (in_layer.error <= kMostLayerError || !explains(effect_of(node, simulated_.ports()))) return std::nullopt;
    Culprit culprit = verdict(
        FaultKind::Compiler,
        fmt::format("This op differs by {:.1f}% in its layer, and QNN fails on it alone", 100 * in_layer.error));
    culprit.fault.op = in_layer.tensor;
    culprit.part = alone;
    return culprit;
  }

  /// Where a row has only a few steps, a value that is rounded the other way is a large part of it. That may be in the
  /// failing op's input, or in the first factor of that, as an MLP's activation is.
  std::optional<Culprit> try_rounding() const {
    const int reader = failing_node(layer_);
    const TensorId input = layer_.nodes[reader].inputs[0];
    if (std::optional<Culprit> culprit = try_rounding_of(input, reader)) return culprit;
    const auto writer = std::ranges::find(layer_.nodes, input, &StaticNode::output);
    if (writer == layer_.nodes.end() || writer->op != HtpOp::Multiply) return std::nullopt;
    return try_rounding_of(writer->inputs[0], static_cast<int>(writer - layer_.nodes.begin()));
  }

  std::optional<Culprit> try_rounding_of(TensorId tensor, int reader) const {
    constexpr double kMostRounding = 2;  // in steps; a tensor that differs by more has taken that from earlier ones
    const auto writer = std::ranges::find(layer_.nodes, tensor, &StaticNode::output);
    if (writer == layer_.nodes.end() || layer_.tensors[tensor].role != Role::Internal ||
        layer_.tensors[tensor].encoding.is_fp16)
      return std::nullopt;
    const double effect = effect_of(static_cast<int>(writer - layer_.nodes.begin()), simulated_.ports());
    const Matrix emulated = load_steps(layer_.tensors[writer->output], emulated_.ports().outputs);
    const Matrix simulated = load_steps(layer_.tensors[writer->output], simulated_.ports().outputs);
    if (most_steps_between(simulated, emulated) > kMostRounding) return std::nullopt;
    const double steps = fewest_steps(emulated);
    // Ops that are joined may round otherwise than they did here.
    const bool is_within_rounding = difference_.error * steps < 0.5;
    if (!explains(effect) && !is_within_rounding) return std::nullopt;

    Culprit culprit = verdict(
        FaultKind::CoarseRange,
        fmt::format(
            "No op is wrong on its own: a row of this tensor has values of only {:.1f} steps, {}", steps,
            explains(effect)
                ? fmt::format("and the two round some of them differently, which causes {:.1f}% there", 100 * effect)
                : "so less than half a step of rounding is enough to cause that"));
    culprit.fault.op = layer_.label(*writer);
    culprit.fault.remedy = kSpreadOutliers;
    culprit.part = cut_out(layer_, reader, reader + 1);
    return culprit;
  }

  /// A convolution whose weights are packed wrongly can reach memory that is not its own. That spoils another tensor,
  /// even an earlier one, or crashes QNN: which of the two is chance.
  std::optional<Culprit> try_convolutions_from(int first) const {
    const auto errors_of = [&](const StaticGraph& part) {
      const LaunchMemory memory(part);
      fill_inputs(graph_, at_.weights, ports_, memory.ports(), at_.pool);
      return simulate(part, memory.ports());
    };
    const auto is_wrong = [](const LayerError& output) { return output.error > kMostLayerError; };
    const auto is_spoiled = [&](const LayerError& output) {
      return output.tensor == difference_.tensor && is_wrong(output);
    };
    for (int node = first; node < std::ssize(graph_.nodes); ++node) {
      if (graph_.nodes[node].op != HtpOp::Conv) continue;
      const StaticGraph alone = cut_out(graph_, node, node + 1);
      const std::vector<LayerError> errors = errors_of(alone);
      if (!errors.empty() && !is_wrong(errors.front())) continue;
      const bool is_later = node > failing_node(graph_);
      if (is_later && std::ranges::any_of(errors_of(cut_out(graph_, 0, node)), is_spoiled)) break;
      Culprit culprit =
          verdict(FaultKind::Compiler,
                  fmt::format("{}{}", errors.empty() ? "QNN fails on this op alone" : "This op is wrong on its own",
                              is_later ? ", and that tensor is right if the graph ends before it" : ""));
      culprit.fault.layer = graph_.nodes[node].layer;
      culprit.fault.op = graph_.label(graph_.nodes[node]);
      culprit.part = alone;
      return culprit;
    }
    return std::nullopt;
  }

  Culprit verdict(FaultKind kind, std::string_view finding) const {
    return {{.kind = kind,
             .layer = difference_.layer,
             .graph = difference_.graph,
             .evidence = fmt::format(
                 "on the same inputs, the simulator is {:.1f}% away from the emulator at {} (limit {:.0f}%). {}",
                 100 * difference_.error, difference_.tensor, 100 * kMostLayerError, finding),
             .remedy = kOtherRelease}};
  }

  static constexpr const char* kSpreadOutliers =
      "compile the checkpoint again with --method gptq, which spreads outliers. If that is what ran, please report it "
      "with report.json.";

  const Isolator& at_;
  const StaticGraph& graph_;
  const Ports& ports_;
  const LayerError& difference_;
  StaticGraph layer_;
  StaticGraph open_;  // the same nodes, each of which writes an output
  LaunchMemory simulated_;
  LaunchMemory emulated_;
};

}  // namespace

Culprit Isolator::explain_difference(const StaticGraph& graph, const LayerError& difference, const Ports& ports) const {
  reporter.note(
      fmt::format("the simulator differs in layer {} of {}; looking for the cause", difference.layer, graph.name));
  return Inquiry(*this, graph, difference, ports).run();
}

}  // namespace hexlm
