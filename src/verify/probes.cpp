#include "verify/probes.hpp"

#include "base/error.hpp"
#include "npu/qnn/locate.hpp"
#include "verify/tape.hpp"

namespace hexlm {

Agreement replay_probes(const Recording& probes, const Model& model, Reporter& reporter) {
  // The same QNN repeats its answers exactly. Another release may round differently, which moves them this little.
  constexpr double kMostKl = 0.02;
  const Agreement agreement = probes.compare(model, reporter);
  if (agreement.kl <= kMostKl) return agreement;
  throw Error("the NPU's answers to the probes have a KL divergence of {:.4f} from those recorded, but the limit is {}",
              agreement.kl, kMostKl)
      .with_hint("compile again with the QNN release that runs it.")
      .with_kind(ErrorKind::Unverified);
}

Agreement replay_probes(const Recording& probes, const Graph& graph, const Program& program, const ContextLoader& load,
                        Reporter& reporter) {
  std::vector<Bytes> tapes;
  for (int context = 0; context < program.binaries; ++context) {
    const Execute execute = std::bind_front(&Device::execute, load(context));
    tapes.push_back(record_tape(graph, program, tapes, probes.script, execute, reporter));
  }
  return replay_probes(probes, *make_taped_model(graph, program, tapes), reporter);
}

Agreement replay_probes(const Package& package, const LoadOptions& options, ThreadPool& pool, Reporter& reporter) {
  const Soc& soc = choose_soc(package, options);
  const Recording probes = Recording::read(package.file(build_file(soc.name, kProbesFile)));
  if (!npu_is_simulated()) return replay_probes(probes, *load_package(package, options, pool, reporter), reporter);
  const Graph graph = package.graph(WeightsWanted::EmbeddingsOnly);
  const NpuBuild build = package.build(soc, graph);
  return replay_probes(probes, graph, build.program,
                       simulator_for(package, build, {qnn::locate(options.qnn_folder), soc}, reporter), reporter);
}

}  // namespace hexlm
