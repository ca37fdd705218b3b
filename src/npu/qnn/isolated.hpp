#pragma once

#include <optional>

#include "base/child_process.hpp"
#include "base/error.hpp"
#include "npu/qnn/context.hpp"

namespace hexlm::qnn {

using GraphCosts = std::map<std::string, GraphCost>;

/// QNN's process was refused memory, or was ended from outside.
struct HostFailure : Error {
  explicit HostFailure(const Error& error) : Error(error) {}
};

/// QNN has failed, crashed or hung on one graph, and not through the host's doing.
struct GraphFailure : Error {
  GraphFailure(const Error& cause, std::string_view name, bool in_execution)
      : Error(cause.within(fmt::format("{} the graph {}", in_execution ? "executing" : "compiling", name))),
        graph(name),
        reason(cause.what()),
        had_compiled(in_execution) {}

  std::string graph;
  std::string reason;
  bool had_compiled;
};

/// A Context in a child process, so that a crash or a hang of Qualcomm's code becomes an Error, long calls can be
/// cancelled, and the compiler's memory goes back to the system.
class IsolatedContext final : public Device {
 public:
  /// Compiles the graphs.
  IsolatedContext(const Target& target, std::span<const StaticGraph> graphs, const std::vector<Weight>& weights,
                  bool share_weights, Reporter& reporter);

  /// Loads a binary.
  IsolatedContext(const Target& target, const fs::path& binary, Reporter& reporter);

  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override;
  void save(const fs::path& path, Reporter& reporter);

  const GraphCosts& costs() const { return costs_; }

 private:
  std::optional<ChildProcess> child_;
  std::map<std::string, double, std::less<>> patience_;  // in seconds, for the graphs that were compiled here
  GraphCosts costs_;

  /// A process simulates only graphs of the VTCM size that it compiled last. Others are compiled again in this one.
  std::unique_ptr<IsolatedContext> twin_;
};

/// The version of QNN's libraries. Throws unless they load, and know the SoC.
std::string installed_version(const Target& target, Reporter& reporter);

}  // namespace hexlm::qnn
