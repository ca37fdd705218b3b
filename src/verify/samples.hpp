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

  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override;

  Samples take() { return std::exchange(samples_, {}); }

 private:
  std::shared_ptr<Device> device_;
  Samples samples_;
};

/// The memory for one launch of a graph on its sample. An expert that was never chosen gets another one's rows.
class SampledLaunch {
 public:
  SampledLaunch(const StaticGraph& graph, const Samples& samples);

  const Ports& ports() const { return ports_; }

 private:
  std::vector<Buffer> memory_;
  Ports ports_;
};

}  // namespace hexlm
