#pragma once

#include "engine/probe/watcher.hpp"

// A key or a value that is rounded the other way moves all later rows, by a tenth in a deep layer, which would hide a
// small fault. So the probes begin with single rows, each of which is run on the simulator's own earlier ones. What
// the layers give for those is kept whole.
namespace hexlm {

/// Keeps the outputs for the known rows. Where the probes have them already, it leaves theirs in the states.
class KnownRows final : public DeviceWrapper {
 public:
  /// So many channels share their place in a weight. Rounding spreads over all channels, and damage does not.
  static constexpr int kTile = 16;

  struct Output {
    ProgramBuffer buffer;  // or one plane of it
    int layer;
    std::string graph;
    bool is_state;
    size_t offset;  // among one chunk's bytes

    int tiles() const { return ceil_div(buffer.columns, kTile); }
  };

  /// The program and the probes must outlive it.
  KnownRows(const Graph& graph, const Program& program, const Probes& probes, std::shared_ptr<Device> device);

  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override;

  const std::vector<Output>& outputs() const { return outputs_; }
  const std::vector<std::byte>& found() const { return found_; }

  /// How far one output is from the probes', for each tile and then in all. A recorded row has the length 1, and the
  /// rows' squares are averaged.
  std::vector<float> errors(const Output& output) const { return distances(output, true); }

  /// How large the probes' own is, likewise.
  std::vector<float> sizes(const Output& output) const { return distances(output, false); }

 private:
  std::vector<float> distances(const Output& output, bool from_found) const;

  const Probes& probes_;
  std::vector<Output> outputs_;
  std::map<std::string, std::vector<size_t>, std::less<>> by_name_;
  size_t chunk_bytes_ = 0;
  std::vector<std::byte> found_;
};

}  // namespace hexlm
