#pragma once

#include "base/steps.hpp"
#include "toolchain/compile.hpp"
#include "toolchain/shards.hpp"
#include "toolchain/tune.hpp"
#include "toolchain/workaround.hpp"

namespace hexlm {

/// Makes the static graphs of a plan.
using Lowering = std::function<Lowered(const Graph& graph, const Plan& plan)>;

/// `lower`, and then the rules.
Lowering lowering_for(const Soc& soc);

/// One SoC's build of one part of a model, step by step. The long steps keep their results in a journal, from which a
/// killed run goes on.
class Build {
 public:
  /// It fills in the report as it goes. For Component::Draft, `model` is the draft model.
  Build(const Quantized& model, Lowering lowering, const qnn::Target& target, const CompileOptions& options,
        PackageWriter& writer, Report& report, ThreadPool& pool, Reporter& reporter,
        Component component = Component::Text);

  /// Roughly, in the time that one graph of all layers takes to be compiled and simulated.
  static double expected_time(const Layout& layout, const CompileOptions& options);

  /// The whole chain of comparisons, which compiles the binaries on its way. Throws FaultFound.
  /// `own_check` runs whenever the emulator has passed, and so before the binaries are waited for.
  void verify(std::function<void(Reporter&)> own_check = [](Reporter&) {});

  /// Of the graphs as they are now.
  std::unique_ptr<Model> emulator() const;

  void estimate();
  void write() const;

 private:
  const Program& program() const { return lowered_.program; }
  NpuBuild description() const { return {report_.qnn_version, plan_.share_weights, program()}; }
  Isolator isolator() const { return {target_, graph_.weights, pool_, reporter_}; }

  /// In the journal, for the graphs as they are now.
  std::string entry(const std::string& step) const { return step + "-" + lowered_hash_; }

  /// Null but for the tower.
  const ImageSettings* images() const { return component_ == Component::Vision ? &model_.tower->images : nullptr; }
  std::string own_file(const std::string& name) const { return component_file(component_, name); }

  void check_and_compile();
  Script probe_feeds() const;
  Samples run_emulator(ThreadPool& pool);
  void lower();
  Samples emulate(ThreadPool& pool);
  ShardPipeline prepare_shards() const;
  void emulate_and_simulate();

  /// One round of the checks. Returns false if it found a fault and applied a remedy, which needs another.
  bool try_to_compile();
  void work_around(const Fault& fault, const std::function<std::optional<std::string>()>& remedy);
  void execute_binaries();
  void note_what_is_left_out();

  const Quantized& model_;
  Component component_;
  Graph graph_;  // of the part, like the reference; a copy, since workarounds change its ranges
  const std::optional<Reference>& reference_;
  Lowering lowering_;
  qnn::Target target_;
  const CompileOptions& options_;
  PackageWriter& writer_;
  Report& report_;
  ThreadPool& pool_;
  Plan plan_;
  mutable Steps reporter_;  // even what only reads the build reports its progress
  Journal journal_;
  Workarounds workarounds_;
  std::function<void(Reporter&)> own_check_;
  std::optional<Tuner> tuner_;
  Lowered lowered_;
  std::string lowered_hash_;
  Costs costs_;
  Probes probes_;
};

}  // namespace hexlm
