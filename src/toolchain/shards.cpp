#include "toolchain/shards.hpp"

#include "base/steps.hpp"
#include "base/system.hpp"
#include "toolchain/findings.hpp"
#include "toolchain/tune.hpp"

namespace hexlm {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerError, graph, layer, tensor, error)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cost, cycles, read_bytes, spilled_bytes, launches)

namespace {

void save_binary(qnn::IsolatedContext& compiled, const fs::path& file, Reporter& reporter) {
  try {
    compiled.save(file, reporter);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Unverified) throw;
    throw FaultFound(
        {.kind = FaultKind::Compiler, .evidence = error.what(), .remedy = "try another QNN release with --qnn."});
  }
}

}  // namespace

int compilers_at_once(int threads, int64_t bytes_each, uint64_t available_bytes) {
  const double fitting =
      kCompilersShareOfMemory * static_cast<double>(available_bytes) / static_cast<double>(bytes_each);
  return static_cast<int>(std::clamp<double>(fitting, 1, threads));
}

ShardPipeline::ShardPipeline(Simulation simulation, const Plan& plan, std::vector<Output> outputs,
                             const Journal& journal, int threads)
    : simulation_(std::move(simulation)),
      share_weights_(plan.share_weights),
      outputs_(std::move(outputs)),
      journal_(journal),
      traces_(outputs_.size()) {
  for (int binary = 0; binary < std::ssize(outputs_); ++binary) {
    const auto& [file, entry] = outputs_[binary];
    if (!journal.has(entry)) {
      missing_.push_back(binary);
      continue;
    }
    const TensorMap saved = journal.read(entry);
    traces_[binary].append(saved.at("trace").data.span());
    write_file(file, saved.at("binary").data.text());
  }
  const int64_t bytes = std::ranges::max(plan.shards, {}, &Shard::compiler_bytes).compiler_bytes;
  at_once_ = compilers_at_once(threads, bytes, available_memory());
  spare_threads_ = std::ssize(missing_) < at_once_ ? threads - static_cast<int>(missing_.size()) : 0;
}

void ShardPipeline::start() {
  tasks_.emplace(missing_.size(), at_once_, [this](int task, Reporter& reporter) {
    try {
      make(missing_[task], reporter);
    } catch (const Error&) {
      if (task > 0)
        reporter.note(fmt::format("binary {} has failed; those before it are finished first", missing_[task] + 1));
      throw;
    }
  });
}

void ShardPipeline::make(int binary, Reporter& reporter) {
  const Graph& graph = simulation_.graph;
  Steps steps(reporter, {3, 5, 2});  // compiling, the probes and the samples
  qnn::IsolatedContext compiled(simulation_.target, graphs_in(simulation_.lowered.graphs, binary), simulation_.weights,
                                share_weights_, steps);
  steps.next();
  std::vector<LayerError> errors = simulation_.check_script(binary, compiled, traces_, steps);
  steps.next();
  while (samples_.wait_for(kPollInterval) != std::future_status::ready) reporter.check_cancelled();
  simulation_.check_samples(binary, compiled, samples_.get(), errors, steps);
  for (int layer = -1; layer <= graph.layers(); ++layer) graph.page_out(layer);

  const auto& [file, entry] = outputs_[binary];
  save_binary(compiled, file, steps);
  Costs costs;
  for (const auto& [name, cost] : compiled.costs()) costs[name] = cost_of(cost);
  journal_.write(entry, {{"binary", byte_tensor(map_file(file))},
                         {"trace", byte_tensor(traces_[binary].copy())},
                         {kFindings, findings_tensor({{"errors", errors}, {"costs", costs}})}});
}

ShardPipeline::Findings ShardPipeline::finish(Reporter& reporter) {
  const int64_t count = std::ssize(outputs_);
  {
    Progress progress(reporter, fmt::format("compiling and simulating for {}", simulation_.target.soc.name), count,
                      ProgressUnit::Steps, count - std::ssize(missing_));
    for (int task = 0; task < std::ssize(missing_); ++task) {
      if (count > 1) reporter.note(fmt::format("context binary {} of {}", missing_[task] + 1, count));
      tasks_->await(task, progress, reporter);
    }
  }
  Findings all = {.probes = simulation_.answers(traces_, reporter)};
  for (const Output& output : outputs_) {
    const Json findings = findings_in(journal_.read(output.entry));
    std::ranges::move(findings.at("errors").get<std::vector<LayerError>>(), std::back_inserter(all.errors));
    all.costs.merge(findings.at("costs").get<Costs>());
  }
  return all;
}

}  // namespace hexlm
