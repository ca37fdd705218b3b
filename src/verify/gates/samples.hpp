#pragma once

#include "compiler/lower.hpp"
#include "formats/safetensors.hpp"
#include "npu/device.hpp"

namespace hexlm {

/// Real inputs for one launch of each graph, under "graph/tensor".
using Samples = TensorMap;

/// Passes launches on to a device, and keeps the inputs of each graph's last: its cache is then the fullest.
class LaunchSampler final : public Device {
 public:
  explicit LaunchSampler(std::shared_ptr<Device> device) : device_(std::move(device)) {}

  void announce(const Chunk& chunk, int most_past) override { device_->announce(chunk, most_past); }
  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override;

  Samples take() { return std::exchange(samples_, {}); }

 private:
  std::shared_ptr<Device> device_;
  Samples samples_;
};

/// For one launch of a graph, and zero at first. The graph must outlive it.
class LaunchMemory {
 public:
  explicit LaunchMemory(const StaticGraph& graph);

  const Ports& ports() const { return ports_; }

 private:
  std::vector<std::vector<std::byte>> memory_;
  Ports ports_;
};

/// An expert that was never chosen gets another one's rows.
void fill_from_samples(const StaticGraph& graph, const Samples& samples, const Ports& ports);

}  // namespace hexlm
