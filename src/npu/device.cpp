#include "npu/device.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "npu/memory.hpp"

namespace hexlm {

const Port& find_port(const std::vector<Port>& ports, std::string_view name, size_t size, size_t likely) {
  const bool is_there = likely < ports.size() && ports[likely].name == name;
  const auto port = is_there ? ports.begin() + likely : std::ranges::find(ports, name, &Port::name);
  if (port == ports.end()) throw Error("the graph has the tensor {}, for which the program has no buffer", name);
  if (port->bytes.size() != size) {
    throw Error("the graph's tensor {} takes {} bytes, but the program gives it {}", name, size, port->bytes.size());
  }
  return *port;
}

std::shared_ptr<ProgramMemory> Device::provide(const Program& program, int length) {
  return std::make_shared<ProgramMemory>(program, length, [](size_t bytes) { return Buffer(bytes); });
}

}  // namespace hexlm
