#pragma once

#include <optional>

#include "base/background.hpp"
#include "quant/storage/storage.hpp"
#include "verify/gates/simulation.hpp"
#include "verify/report/estimate.hpp"

namespace hexlm {

/// Qualcomm's compiler and its simulator each use one core. So there is one for each thread, as far as the memory goes.
int compilers_at_once(int threads, int64_t bytes_each, uint64_t available_bytes);

/// Compiles, simulates and saves a build's context binaries, several at once and in the background. Each simulates a
/// launch as soon as those before it have. The graphs that are executed are the very ones that are then saved, but for
/// those of experts.
class ShardPipeline {
 public:
  struct Output {
    fs::path file;
    std::string entry;  // in the journal
  };

  struct Findings {
    std::vector<LayerError> errors;
    Costs costs;
    Probes probes;
  };

  /// Binaries that the journal has are written from there at once.
  ShardPipeline(Simulation simulation, const Plan& plan, std::vector<Output> outputs, const Journal& journal,
                int threads);

  /// Those that the shards leave to other work. None unless all shards fit the memory at once.
  int spare_threads() const { return spare_threads_; }

  /// Both come before `finish`, in either order. The samples are needed only for the last check of each binary.
  void start();
  void give_samples(Samples samples) { promised_samples_.set_value(std::move(samples)); }

  /// Throws the failure of the first shard that has one.
  Findings finish(Reporter& reporter);

 private:
  void make(int binary, Reporter& reporter);

  Simulation simulation_;
  bool share_weights_;
  std::vector<Output> outputs_;
  const Journal& journal_;
  std::vector<Trace> traces_;
  std::vector<int> missing_;
  int at_once_ = 1;
  int spare_threads_ = 0;
  std::promise<Samples> promised_samples_;
  std::shared_future<Samples> samples_ = promised_samples_.get_future();
  std::optional<BackgroundTasks> tasks_;  // last, so that they end first
};

}  // namespace hexlm
