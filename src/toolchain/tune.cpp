#include "toolchain/tune.hpp"

#include <fmt/format.h>

#include <cmath>
#include <numeric>
#include <set>

#include "base/background.hpp"
#include "base/functional.hpp"
#include "base/system.hpp"
#include "toolchain/shards.hpp"

namespace hexlm {
namespace {

/// Without the formats of its weights.
std::string outline_of(const StaticGraph& graph) {
  std::vector<int> numbers = {graph.vtcm_megabytes};
  for (const StaticTensor& tensor : graph.tensors) {
    numbers.insert(numbers.end(),
                   {static_cast<int>(tensor.role), tensor.rows, tensor.columns, tensor.planes, tensor.encoding.bits});
  }
  for (const StaticNode& node : graph.nodes) {
    numbers.insert(numbers.end(), {static_cast<int>(node.op), node.first, node.bias.empty() ? 0 : 1});
    numbers.insert(numbers.end(), node.inputs.begin(), node.inputs.end());
  }
  return hash_bytes(std::as_bytes(std::span(numbers)));
}

/// For each convolution, as the HTP gets them.
std::vector<int64_t> weight_bytes_of(const StaticGraph& graph, const std::vector<Weight>& weights) {
  std::vector<int64_t> bytes;
  for (const StaticNode& node : graph.nodes) {
    if (node.op != HtpOp::Conv) continue;
    const Weight& weight = weights[node.weight];
    bytes.push_back(node.as_int8 ? int64_t{weight.rows} * weight.columns
                                 : static_cast<int64_t>(weight.layout().bytes()));
  }
  return bytes;
}

/// Shards mostly differ only in which weights are int8. Gives for each graph the one of its outline that has the most
/// typical size.
std::vector<const StaticGraph*> typical_graphs(std::span<const StaticGraph> graphs,
                                               const std::vector<Weight>& weights) {
  std::map<std::string, std::vector<size_t>> groups;
  std::vector<double> sizes;
  for (const StaticGraph& graph : graphs) {
    groups[outline_of(graph)].push_back(sizes.size());
    const std::vector<int64_t> bytes = weight_bytes_of(graph, weights);
    sizes.push_back(std::accumulate(bytes.begin(), bytes.end(), 0.0));
  }
  std::vector<const StaticGraph*> typical(graphs.size());
  for (const auto& [outline, members] : groups) {
    double mean = 0;
    for (const size_t member : members) mean += sizes[member] / static_cast<double>(members.size());
    const size_t nearest = std::ranges::min(members, {}, [&](size_t member) { return std::abs(sizes[member] - mean); });
    for (const size_t member : members) typical[member] = &graphs[nearest];
  }
  return typical;
}

std::vector<const StaticGraph*> pointers_to(std::span<const StaticGraph> graphs) {
  return map_to_vector(graphs, [](const StaticGraph& graph) { return &graph; });
}

/// The first graph in which the forms of attention differ.
GraphSpan telling_span(const Graph& graph, const Plan& plan) {
  const std::vector<GraphSpan> spans = graph_spans(graph, plan);
  const auto found = std::ranges::find_if(spans, [&](const GraphSpan& span) { return attends_in(graph, span); });
  return found == spans.end() ? spans.front() : *found;
}

/// For single graphs of the plan.
int at_once(const Plan& plan, int threads) {
  constexpr int kLargestOverMean = 2;  // among a shard's graphs
  int64_t bytes = 0;
  for (const Shard& shard : plan.shards)
    bytes = std::max(bytes, kLargestOverMean * shard.compiler_bytes / shard.graphs);
  return compilers_at_once(threads, bytes, available_memory());
}

}  // namespace

std::string Estimator::entry_for(const StaticGraph& graph) const {
  const std::vector<int64_t> bytes = weight_bytes_of(graph, weights_);
  return fmt::format("cost-{}-{}-{}", soc().name, outline_of(graph), hash_bytes(std::as_bytes(std::span(bytes))));
}

bool Estimator::recall(const std::string& entry) {
  if (!known_.contains(entry) && journal_ != nullptr && journal_->has(entry)) {
    const std::vector figures = values_of<int64_t>(journal_->read(entry).at("cost"));
    known_[entry] = {figures.at(0), {figures.at(1), figures.at(2)}};
  }
  return known_.contains(entry);
}

std::vector<qnn::GraphCost> Estimator::costs(std::span<const StaticGraph* const> graphs, int at_once,
                                             const std::string& label) {
  std::vector<const StaticGraph*> unknown;
  std::set<std::string> asked;
  for (const StaticGraph* graph : graphs) {
    if (const std::string entry = entry_for(*graph); !recall(entry) && asked.insert(entry).second)
      unknown.push_back(graph);
  }
  std::vector<qnn::GraphCost> found(unknown.size());
  BackgroundTasks tasks(static_cast<int>(unknown.size()), at_once, [&](int task, Reporter& reporter) {
    const StaticGraph& graph = *unknown[task];
    found[task] = qnn::IsolatedContext(target_, {&graph, 1}, weights_, false, reporter).costs().at(graph.name);
  });
  Progress progress(reporter_, label, std::ssize(unknown));
  for (int task = 0; task < std::ssize(unknown); ++task) {
    tasks.await(task, progress, reporter_);
    const std::string entry = entry_for(*unknown[task]);
    const qnn::GraphCost cost = known_[entry] = found[task];
    const std::vector figures = {cost.cycles, cost.traffic.spilled, cost.traffic.read};
    if (journal_ != nullptr) journal_->write(entry, {{"cost", Tensor::copy_of(DType::I64, {3}, figures)}});
  }
  return map_to_vector(graphs, [&](const StaticGraph* graph) { return known_.at(entry_for(*graph)); });
}

Tuner::Tuner(const Graph& graph, const qnn::Target& target, const Journal* journal, int threads, Reporter& reporter)
    : graph_(graph),
      threads_(threads),
      reporter_(reporter),
      target_(target, graph.weights, journal, reporter),
      stand_in_({target.qnn_folder, target.soc.stand_in_for_cycles()}, graph.weights, journal, reporter) {}

void Tuner::rank_by_cycles(std::vector<Contest>& contests, const Plan& plan) {
  constexpr int kTrialLayers = 2;      // one alone is scheduled unlike a layer among others
  constexpr double kLeastGain = 0.03;  // over the default; less does not carry over to whole shards
  GraphSpan span = telling_span(graph_, plan);
  span.end = std::min(span.end, graph_.layer(graph_.nodes[span.first].layer + kTrialLayers).first);
  std::vector<StaticGraph> graphs;
  for (const Contest& contest : contests) {
    for (const Trial& trial : contest.trials) graphs.push_back(lower_span(graph_, plan, trial.shape, span));
  }
  const std::vector costs = stand_in_.costs(pointers_to(graphs), at_once(plan, threads_), "trying layouts");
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
  const GraphSpan span = telling_span(graph_, plan);
  for (size_t rank = 0; !std::ranges::all_of(contests, &Contest::is_settled); ++rank) {
    std::vector<Contest*> open;
    std::vector<StaticGraph> graphs;
    for (Contest& contest : contests) {
      if (contest.is_settled) continue;
      open.push_back(&contest);
      graphs.push_back(lower_span(graph_, plan, contest.trials[rank].shape, span));
    }
    const std::vector costs =
        target_.costs(pointers_to(graphs), at_once(plan, threads_), "measuring what layouts spill");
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

void Tuner::measure_cycles(const Plan& plan, const Lowered& lowered, int threads) {
  cycles_.clear();
  try {
    const std::vector<const StaticGraph*> typical = typical_graphs(lowered.graphs, graph_.weights);
    const std::vector costs =
        stand_in_.costs(typical, at_once(plan, threads), fmt::format("estimating cycles on {}", stand_in_.soc().name));
    for (size_t i = 0; i < costs.size(); ++i) cycles_[lowered.graphs[i].name] = {typical[i]->name, costs[i].cycles};
  } catch (const qnn::GraphFailure& failure) {
    failure_ = failure.what();
  }
}

Costs Tuner::measure_traffic(const Plan& plan, const Lowered& lowered) {
  const std::vector traffic = target_.costs(pointers_to(lowered.graphs), at_once(plan, threads_),
                                            fmt::format("compiling for {}", target_.soc().name));
  Costs costs;
  for (size_t i = 0; i < traffic.size(); ++i) costs[lowered.graphs[i].name] = cost_of(traffic[i]);
  return costs;
}

Estimate Tuner::estimate(const Plan& plan, const Lowered& lowered, Costs costs) const {
  const auto read = [&](const std::string& graph) {
    return std::max(1.0, static_cast<double>(costs.at(graph).read_bytes));
  };
  for (const auto& [name, typical] : cycles_) {
    costs.at(name).cycles = std::llround(static_cast<double>(typical.cycles) * read(name) / read(typical.graph));
  }
  Estimate estimate = sum_costs(graph_, plan.layout, lowered.program, costs);
  if (cycles_.empty()) {
    reporter_.note("no cycles are estimated: for the SoC that stands in, QNN has failed in " + failure_);
  } else {
    estimate.cycles_soc = stand_in_.soc().name;
  }
  estimate.trials = trials_;
  for (const ShapeCost& entry : estimate.shapes) {
    if (entry.cost.spilled_share() < Cost::kMostSpilled) continue;
    reporter_.note(fmt::format("on {}, {} at {} spills {:.0f}% of what it reads", target_.soc().name, entry.kind,
                               entry.shape.length(), 100 * entry.cost.spilled_share()));
  }
  return estimate;
}

}  // namespace hexlm
