#pragma once

#include <optional>

#include "base/child_process.hpp"
#include "npu/qnn/context.hpp"

namespace hexlm::qnn {

/// A Context in a child process, so that a crash or a hang of Qualcomm's code becomes an Error, long calls can be
/// cancelled, and the compiler's memory goes back to the system.
class IsolatedContext final : public Device {
 public:
  /// Compiles those of the graphs that belong to `context`.
  IsolatedContext(const Target& target, const std::vector<StaticGraph>& graphs, int context,
                  const std::vector<Weight>& weights, bool share_weights, Reporter& reporter);

  /// Loads a binary.
  IsolatedContext(const Target& target, const fs::path& binary, Reporter& reporter);

  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override;
  void save(const fs::path& path, Reporter& reporter);

  const std::string& qnn_version() const { return qnn_version_; }
  const std::map<std::string, GraphCost>& costs() const { return costs_; }

 private:
  std::optional<ChildProcess> child_;
  std::string qnn_version_;
  std::map<std::string, GraphCost> costs_;
};

/// Throws unless QNN's libraries load, and know the SoC.
void check_libraries_load(const Target& target, Reporter& reporter);

}  // namespace hexlm::qnn
