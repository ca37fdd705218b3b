#pragma once

#include "npu/device.hpp"
#include "npu/program.hpp"
#include "package/proof/records.hpp"

namespace hexlm {

/// One tensor of one chunk, as it went by.
struct Sighting {
  Sketch sketch;   // of its rows' directions; zero for a stream that only the host saw
  float size = 0;  // the mean logarithm of their lengths
  int chunk = 0;
  int rows = 0;
  int layer = 0;
  std::string graph;  // that computed the layer, but for its experts
  std::string tensor;
};

/// In the order of Probes::readings.
using Sightings = std::array<std::vector<Sighting>, Probes::kKinds>;

/// Passes all on to another device.
class DeviceWrapper : public Device {
 public:
  explicit DeviceWrapper(std::shared_ptr<Device> inner) : inner_(std::move(inner)) {}

  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override {
    inner_->execute(graph, ports, reporter);
  }
  void announce(const Chunk& chunk, int most_past) override {
    ++chunk_;
    rows_ = chunk.rows();
    inner_->announce(chunk, most_past);
  }
  std::shared_ptr<ProgramMemory> provide(const Program& program, int length) override {
    return inner_->provide(program, length);
  }
  Burst burst() override { return inner_->burst(); }

 protected:
  int chunk() const { return chunk_; }
  int rows() const { return rows_; }

 private:
  std::shared_ptr<Device> inner_;
  int chunk_ = -1;
  int rows_ = 0;
};

/// Sketches what each layer gives.
class Watcher final : public DeviceWrapper {
 public:
  Watcher(const Graph& graph, const Program& program, std::shared_ptr<Device> device);

  const Sightings& sightings() const { return sightings_; }

  void announce(const Chunk& chunk, int most_past) override;
  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override;

 private:
  struct Watched {
    Probes::Kind kind;
    int layer;
    std::vector<ProgramBuffer> planes;
  };

  void look_at(const Port& port, const Watched& watched, std::string_view writer);
  void look_at_plane(std::span<const std::byte> bytes, const ProgramBuffer& buffer, const Watched& watched,
                     std::string_view writer);

  int layers_;
  std::map<std::string, Watched, std::less<>> watched_;
  std::string writer_;
  Sightings sightings_;
};

/// The buffers in which a chunk's rows for the states arrive, with the layers that write them.
std::map<std::string, int> layers_of_new_rows(const Graph& graph, const Program& program);

/// The length of a row that has one step in each column.
float rounding_of(const ProgramBuffer& buffer);

}  // namespace hexlm
