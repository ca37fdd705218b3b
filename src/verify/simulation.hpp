#pragma once

#include "compiler/lower.hpp"
#include "package/recording.hpp"
#include "verify/layer_check.hpp"

namespace hexlm {

/// Runs a script through a program with only one context on a device at a time, and compares every launch with the
/// emulator. The contexts before it give what they gave when it was their turn, so the last turn's logits are those
/// of the devices alone.
class Simulation {
 public:
  Simulation(const Graph& graph, const Lowered& lowered, Script script, ThreadPool& pool);

  /// To be called for each context in order. The device is let go before it returns.
  void run_next(const std::shared_ptr<Device>& device, Reporter& reporter);

  /// The worst for each graph and layer, in the order of execution.
  const std::vector<LayerError>& errors() const { return errors_; }

  /// After the last context.
  const Recording& answers() const { return answers_; }

 private:
  /// The outputs of a context's launches, in order.
  using Tape = std::vector<std::vector<std::byte>>;

  void keep_worst(const std::vector<LayerError>& errors);

  const Graph& graph_;
  const Lowered& lowered_;
  Script script_;
  ThreadPool& pool_;
  std::vector<Tape> tapes_;
  std::vector<LayerError> errors_;
  Recording answers_;
};

}  // namespace hexlm
