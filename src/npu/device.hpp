#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "base/progress.hpp"

namespace hexlm {

/// The memory for one input or output of a static graph.
struct Port {
  std::string_view name;
  std::span<std::byte> bytes;
};

struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
};

/// The bytes for the tensor `name`. Throws unless there are exactly `size`: QNN would run on too few.
std::span<std::byte> find_port(const std::vector<Port>& ports, std::string_view name, size_t size);

/// Executes the static graphs of one context.
class Device {
 public:
  virtual ~Device() = default;
  virtual void execute(std::string_view graph, const Ports& ports, Reporter& reporter) = 0;
};

/// One for each context of a program.
using Devices = std::vector<std::shared_ptr<Device>>;

}  // namespace hexlm
