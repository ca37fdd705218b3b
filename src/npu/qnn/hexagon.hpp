#pragma once

#include <list>

#include "npu/qnn/context.hpp"
#include "npu/qnn/shared_memory.hpp"

namespace hexlm::qnn {

/// A real NPU, with all the contexts of a build loaded.
class Hexagon final : public Device {
 public:
  /// Loads none of the binaries unless all of them fit this device and its QNN.
  Hexagon(const Target& target, const std::vector<fs::path>& files, Reporter& reporter);

  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override;
  Buffer allocate(size_t bytes) override { return memory_.allocate(bytes); }
  Burst burst() override;

 private:
  Backend backend_;
  std::list<Context> contexts_;  // the latest first, so that the one that owns the spill-fill buffer goes last
  std::map<std::string, const Context*, std::less<>> homes_;
  SharedMemory memory_;
  std::mutex burst_mutex_;
  std::weak_ptr<void> burst_;
};

}  // namespace hexlm::qnn
