#include "toolchain/tune.hpp"

#include <fmt/format.h>

namespace hexlm {
namespace {

std::string structure_of(const StaticGraph& graph, const std::vector<Weight>& weights) {
  std::vector<int> numbers = {graph.vtcm_megabytes};
  for (const StaticTensor& tensor : graph.tensors) {
    numbers.insert(numbers.end(),
                   {static_cast<int>(tensor.role), tensor.rows, tensor.columns, tensor.planes, tensor.encoding.bits});
  }
  for (const StaticNode& node : graph.nodes) {
    const int format =
        node.op == HtpOp::Conv ? static_cast<int>(node.as_int8 ? WeightFormat::Int8 : weights[node.weight].format) : 0;
    numbers.insert(numbers.end(), {static_cast<int>(node.op), node.first, format, node.bias.empty() ? 0 : 1});
    numbers.insert(numbers.end(), node.inputs.begin(), node.inputs.end());
  }
  return hash_bytes(std::as_bytes(std::span(numbers)));
}

/// Leaves the progress bar to the work around it.
class WithoutProgress final : public Reporter {
 public:
  explicit WithoutProgress(Reporter& outer) : outer_(outer) {}
  bool cancelled() const override { return outer_.cancelled(); }

 private:
  Reporter& outer_;
};

}  // namespace

qnn::GraphCost Estimator::cost(const StaticGraph& graph) {
  const std::string entry = fmt::format("cost-{}-{}", soc().name, structure_of(graph, weights_));
  if (known_.contains(entry)) return known_[entry];
  if (journal_ != nullptr && journal_->has(entry)) {
    const std::vector figures = values_of<int64_t>(journal_->read(entry).at("cost"));
    return known_[entry] = {figures.at(0), {figures.at(1), figures.at(2)}};
  }
  WithoutProgress quiet(reporter_);
  const qnn::GraphCost cost = qnn::IsolatedContext(target_, {&graph, 1}, weights_, false, quiet).costs().at(graph.name);
  const std::vector figures = {cost.cycles, cost.traffic.spilled, cost.traffic.read};
  if (journal_ != nullptr) journal_->write(entry, {{"cost", Tensor::copy_of(DType::I64, {3}, figures)}});
  return known_[entry] = cost;
}

Tuner::Tuner(const Graph& graph, const qnn::Target& target, const Journal* journal, Reporter& reporter)
    : graph_(graph),
      reporter_(reporter),
      target_(target, graph.weights, journal, reporter),
      stand_in_({target.qnn_folder, target.soc.stand_in_for_cycles()}, graph.weights, journal, reporter) {}

ChunkShape Tuner::choose_among(const std::vector<ChunkShape>& shapes, const Plan& plan) {
  constexpr int kTrialLayers = 2;      // one alone is scheduled unlike a layer among others
  constexpr double kLeastGain = 0.03;  // over the default; less does not carry over to whole shards
  const int end = end_of_graph(graph_, plan.shards.front(), 0);
  std::vector<Trial> trials;
  trials.reserve(shapes.size());
  for (const ChunkShape& shape : shapes) {
    trials.push_back({shape, stand_in_.cost(lower_part(graph_, plan, shape, 0, std::min(end, kTrialLayers))).cycles});
  }
  std::ranges::stable_sort(trials, {}, [&](const Trial& trial) {
    return static_cast<double>(trial.cycles) / trial.shape.rows * (trial.shape == shapes.front() ? 1 - kLeastGain : 1);
  });

  // Neither a few layers nor another SoC tell what a shard spills. A few rows, head by head, have little that could.
  Trial* best = &trials.front();
  for (Trial& trial : trials) {
    if (&trial == best && trial.shape == shapes.front() && !plan.layout.is_prefill(trial.shape)) break;
    trial.spilled_share = cost_of(target_.cost(lower_part(graph_, plan, trial.shape, 0, end))).spilled_share();
    if (trial.spilled_share < best->spilled_share) best = &trial;
    if (best->spilled_share < Cost::kMostSpilled) break;
  }
  best->chosen = true;
  trials_.insert(trials_.end(), trials.begin(), trials.end());
  return best->shape;
}

void Tuner::choose_shapes(Plan& plan, const LayoutOptions& options) {
  Progress progress(reporter_, "trying layouts", std::ssize(plan.layout.shapes));
  for (ChunkShape& shape : plan.layout.shapes) {
    const std::vector<ChunkShape> shapes = alternatives(graph_, plan.layout, shape, options);
    try {
      if (shapes.size() > 1) shape = choose_among(shapes, plan);
    } catch (const qnn::GraphFailure& failure) {
      reporter_.note(fmt::format("no more layouts are tried, since QNN has failed in {}", failure.what()));
      return;
    }
    progress.advance();
  }
}

Estimate Tuner::estimate(const Plan& plan, const Lowered& lowered, Costs costs) {
  Progress progress(reporter_, fmt::format("estimating cycles on {}", stand_in_.soc().name),
                    std::ssize(lowered.graphs));
  for (const StaticGraph& graph : lowered.graphs) {
    if (!costs.contains(graph.name)) costs[graph.name] = cost_of(target_.cost(graph));
    costs[graph.name].cycles = stand_in_.cost(graph).cycles;
    progress.advance();
  }
  Estimate estimate = sum_costs(graph_, plan.layout, lowered.program, costs);
  estimate.cycles_soc = stand_in_.soc().name;
  estimate.trials = trials_;
  for (const ShapeCost& entry : estimate.shapes) {
    if (entry.cost.spilled_share() < Cost::kMostSpilled) continue;
    reporter_.note(fmt::format("on {}, {} at {} spills {:.0f}% of what it reads", target_.soc().name, entry.kind,
                               entry.shape.length(), 100 * entry.cost.spilled_share()));
  }
  return estimate;
}

}  // namespace hexlm
