#pragma once

#include "toolchain/compile.hpp"
#include "toolchain/tune.hpp"
#include "verify/simulation.hpp"

namespace hexlm {

/// One SoC's build, step by step. A step that finds the build wrong throws an Error of kind Unverified.
/// The long ones keep their results in a journal, from which a killed run goes on.
class Build {
 public:
  Build(const Quantized& model, const qnn::Target& target, const std::string& qnn_version,
        const CompileOptions& options, Draft& draft, ThreadPool& pool, Reporter& reporter);

  Report& report() { return report_; }

  void check_emulator();

  /// The graphs that are executed are the very ones that are then saved, but for those of experts.
  void compile_and_simulate();

  void execute_binaries();
  void estimate();
  void write() const;

 private:
  const Program& program() const { return lowered_.program; }
  Samples run_emulator();
  void make_shard(const Simulation& simulation, std::span<const ShardCheck> earlier, const std::string& entry);
  void require_layers_agree(const std::vector<LayerError>& errors);

  const Quantized& model_;
  qnn::Target target_;
  const Draft& draft_;
  ThreadPool& pool_;
  Reporter& reporter_;
  Plan plan_;
  Lowered lowered_;
  Report report_;
  Journal journal_;
  std::optional<Tuner> tuner_;
  Costs costs_;
  Recording probes_;
};

}  // namespace hexlm
