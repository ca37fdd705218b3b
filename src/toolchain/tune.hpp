#pragma once

#include "npu/qnn/isolated.hpp"
#include "quant/storage/storage.hpp"
#include "verify/report/estimate.hpp"

namespace hexlm {

/// Asks Qualcomm's compiler what graphs cost on one SoC. Those that differ only in their numbers are compiled once.
class Estimator {
 public:
  /// With a journal, the answers outlast a kill.
  Estimator(qnn::Target target, const std::vector<Weight>& weights, const Journal* journal, Reporter& reporter)
      : target_(std::move(target)), weights_(weights), journal_(journal), reporter_(reporter) {}

  const Soc& soc() const { return target_.soc; }

  /// In their order. So many are compiled `at_once`.
  std::vector<qnn::GraphCost> costs(std::span<const StaticGraph* const> graphs, int at_once, const std::string& label);

 private:
  std::string entry_for(const StaticGraph& graph) const;
  bool recall(const std::string& entry);

  qnn::Target target_;
  const std::vector<Weight>& weights_;
  const Journal* journal_;
  Reporter& reporter_;
  qnn::GraphCosts known_;
};

/// Chooses layouts by the compiler's figures.
class Tuner {
 public:
  Tuner(const Graph& graph, const qnn::Target& target, const Journal* journal, int threads, Reporter& reporter);

  /// Replaces each shape by the alternative with the fewest cycles a row that hardly spills on the target.
  /// If QNN fails on one, all stay as they are: the build itself then finds out why.
  void choose_shapes(Plan& plan, const LayoutOptions& options);

  /// On the SoC that stands in. Of graphs that differ only in their weights, one is compiled.
  void measure_cycles(const Plan& plan, const Lowered& lowered, int threads);

  /// The bytes of all graphs on the target, for those who do not compile them anyway.
  Costs measure_traffic(const Plan& plan, const Lowered& lowered);

  /// Of the whole build. A graph takes the cycles that were measured for its like, in proportion to what it reads.
  Estimate estimate(const Plan& plan, const Lowered& lowered, Costs costs) const;

 private:
  struct Timed {
    std::string graph;
    int64_t cycles = 0;
  };

  /// The alternatives for one of the plan's shapes.
  struct Contest {
    size_t place;
    std::vector<Trial> trials;
    bool is_settled = false;
  };

  void rank_by_cycles(std::vector<Contest>& contests, const Plan& plan);
  void measure_spills(std::vector<Contest>& contests, const Plan& plan);

  const Graph& graph_;
  int threads_;
  Reporter& reporter_;
  Estimator target_;
  Estimator stand_in_;
  std::vector<Trial> trials_;
  std::map<std::string, Timed> cycles_;  // for each graph, of its like
  std::string failure_;                  // why there are none
};

inline Cost cost_of(const qnn::GraphCost& cost) { return {0, cost.traffic.read, cost.traffic.spilled, 1}; }

}  // namespace hexlm
