#include "toolchain/tune.hpp"

#include <fmt/format.h>

#include <set>

#include "base/functional.hpp"
#include "base/system.hpp"
#include "toolchain/compile_queue.hpp"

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

std::string Estimator::entry_for(const StaticGraph& graph) const {
  return fmt::format("cost-{}-{}", soc().name, structure_of(graph, weights_));
}

bool Estimator::recall(const std::string& entry) {
  if (!known_.contains(entry) && journal_ != nullptr && journal_->has(entry)) {
    const std::vector figures = values_of<int64_t>(journal_->read(entry).at("cost"));
    known_[entry] = {figures.at(0), {figures.at(1), figures.at(2)}};
  }
  return known_.contains(entry);
}

std::vector<qnn::GraphCost> Estimator::costs(std::span<const StaticGraph> graphs, int at_once,
                                             const std::string& label) {
  std::deque<CompileQueue::Graphs> unknown;
  std::set<std::string> asked;
  for (const StaticGraph& graph : graphs) {
    if (const std::string entry = entry_for(graph); !recall(entry) && asked.insert(entry).second)
      unknown.emplace_back(&graph, 1);
  }
  CompileQueue queue(target_, unknown, weights_, false, at_once);
  Progress progress(reporter_, label, std::ssize(unknown));
  WithoutProgress quiet(reporter_);
  for (const CompileQueue::Graphs one : unknown) {
    const std::string entry = entry_for(one.front());
    const qnn::GraphCost cost = known_[entry] = queue.next(quiet).costs().at(one.front().name);
    const std::vector figures = {cost.cycles, cost.traffic.spilled, cost.traffic.read};
    if (journal_ != nullptr) journal_->write(entry, {{"cost", Tensor::copy_of(DType::I64, {3}, figures)}});
    progress.advance();
  }
  return map_to_vector(graphs, [&](const StaticGraph& graph) { return known_.at(entry_for(graph)); });
}

Tuner::Tuner(const Graph& graph, const qnn::Target& target, const Journal* journal, int threads, Reporter& reporter)
    : graph_(graph),
      threads_(threads),
      reporter_(reporter),
      target_(target, graph.weights, journal, reporter),
      stand_in_({target.qnn_folder, target.soc.stand_in_for_cycles()}, graph.weights, journal, reporter) {}

int Tuner::at_once(const Plan& plan) const {
  constexpr int kLargestOverMean = 2;  // among a shard's graphs
  int64_t bytes = 0;
  for (const Shard& shard : plan.shards)
    bytes = std::max(bytes, kLargestOverMean * shard.compiler_bytes / shard.graphs);
  return compilers_at_once(threads_, bytes, available_memory());
}

void Tuner::rank_by_cycles(std::vector<Contest>& contests, const Plan& plan) {
  constexpr int kTrialLayers = 2;      // one alone is scheduled unlike a layer among others
  constexpr double kLeastGain = 0.03;  // over the default; less does not carry over to whole shards
  const LayerSpan layers = {0, std::min(graph_spans(graph_, plan).front().end, kTrialLayers)};
  std::vector<StaticGraph> graphs;
  for (const Contest& contest : contests) {
    for (const Trial& trial : contest.trials) graphs.push_back(lower_span(graph_, plan, trial.shape, layers));
  }
  const std::vector costs = stand_in_.costs(graphs, at_once(plan), "trying layouts");
  auto cost = costs.begin();
  for (Contest& contest : contests) {
    const ChunkShape& usual = plan.layout.shapes[contest.place];
    for (Trial& trial : contest.trials) trial.cycles = cost++->cycles;
    std::ranges::stable_sort(contest.trials, {}, [&](const Trial& trial) {
      return static_cast<double>(trial.cycles) / trial.shape.rows * (trial.shape == usual ? 1 - kLeastGain : 1);
    });
    // A few rows, head by head, have little that could spill.
    contest.is_settled = contest.trials.front().shape == usual && !plan.layout.is_prefill(usual);
  }
}

/// Neither a few layers nor another SoC tell what a shard spills. Each contest goes down its ranks to the first shape
/// that hardly does.
void Tuner::measure_spills(std::vector<Contest>& contests, const Plan& plan) {
  const LayerSpan layers = graph_spans(graph_, plan).front();
  for (size_t rank = 0; !std::ranges::all_of(contests, &Contest::is_settled); ++rank) {
    std::vector<Contest*> open;
    std::vector<StaticGraph> graphs;
    for (Contest& contest : contests) {
      if (contest.is_settled) continue;
      open.push_back(&contest);
      graphs.push_back(lower_span(graph_, plan, contest.trials[rank].shape, layers));
    }
    const std::vector costs = target_.costs(graphs, at_once(plan), "measuring what layouts spill");
    for (size_t i = 0; i < open.size(); ++i) {
      const double share = cost_of(costs[i]).spilled_share();
      open[i]->trials[rank].spilled_share = share;
      open[i]->is_settled = share < Cost::kMostSpilled || rank + 1 == open[i]->trials.size();
    }
  }
}

void Tuner::choose_shapes(Plan& plan, const LayoutOptions& options) {
  std::vector<Contest> contests;
  for (size_t place = 0; place < plan.layout.shapes.size(); ++place) {
    Contest contest{place};
    for (const ChunkShape& shape : alternatives(graph_, plan.layout, plan.layout.shapes[place], options))
      contest.trials.push_back({shape});
    if (contest.trials.size() > 1) contests.push_back(std::move(contest));
  }
  try {
    rank_by_cycles(contests, plan);
    measure_spills(contests, plan);
  } catch (const qnn::GraphFailure& failure) {
    reporter_.note(fmt::format("no more layouts are tried, since QNN has failed in {}", failure.what()));
    return;
  }
  for (Contest& contest : contests) {
    Trial& best = *std::ranges::min_element(contest.trials, {}, [](const Trial& trial) {
      return trial.spilled_share.value_or(std::numeric_limits<double>::infinity());
    });
    best.chosen = true;
    plan.layout.shapes[contest.place] = best.shape;
    trials_.insert(trials_.end(), contest.trials.begin(), contest.trials.end());
  }
}

Estimate Tuner::estimate(const Plan& plan, const Lowered& lowered, Costs costs) {
  const std::vector<StaticGraph>& graphs = lowered.graphs;
  if (costs.empty()) {
    const std::vector traffic =
        target_.costs(graphs, at_once(plan), fmt::format("compiling for {}", target_.soc().name));
    for (size_t i = 0; i < graphs.size(); ++i) costs[graphs[i].name] = cost_of(traffic[i]);
  }
  const std::vector times =
      stand_in_.costs(graphs, at_once(plan), fmt::format("estimating cycles on {}", stand_in_.soc().name));
  for (size_t i = 0; i < graphs.size(); ++i) costs.at(graphs[i].name).cycles = times[i].cycles;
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
