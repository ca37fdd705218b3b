#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.hpp"

namespace hexlm {

struct Program;
class ProgramMemory;

/// The memory for one input or output of a static graph.
struct Port {
  std::string_view name;
  std::span<std::byte> bytes;
};

/// Sums of what a device measures, by its own labels.
using Measurements = std::map<std::string, int64_t>;

struct Ports {
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  Measurements* measurements = nullptr;  // optional
};

/// The port of the tensor `name`, which is looked for at `likely` first. Throws unless it has exactly `size` bytes: QNN
/// would run on too few.
const Port& find_port(const std::vector<Port>& ports, std::string_view name, size_t size, size_t likely = 0);

/// Executes static graphs, by name.
class Device {
 public:
  virtual ~Device() = default;
  virtual void execute(std::string_view graph, const Ports& ports, Reporter& reporter) = 0;

  /// For devices that watch: the next launches are for this chunk, by graphs that hold `most_past` earlier rows.
  virtual void announce(const Chunk& /*chunk*/, int /*most_past*/) {}

  /// A sequence's memory, which may hold an earlier one's values. It must not outlive the device or the program.
  virtual std::shared_ptr<ProgramMemory> provide(const Program& program, int length);

  virtual Burst burst() { return nullptr; }
};

}  // namespace hexlm
