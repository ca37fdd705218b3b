#include "engine/probe.hpp"

#include "base/fault.hpp"
#include "base/sketch.hpp"
#include "engine/tiles.hpp"
#include "npu/runner.hpp"

namespace hexlm {
namespace {

/// Passes launches on, and sketches each layer's residual stream as it goes into or comes out of one.
class StreamWatcher final : public Device {
 public:
  struct Sighting {
    Sketch sketch;
    std::string graph;  // that computed the layer, but for its experts
  };

  StreamWatcher(const Graph& graph, const Program& program, std::shared_ptr<Device> device)
      : device_(std::move(device)), layers_(graph.layers() + (graph.is_tower() ? 1 : 0)) {
    for (int layer = 0; layer < layers_; ++layer) {
      const std::string name = layer < graph.layers() ? stream_name(layer) : std::string(kLogitsName);
      const auto found = std::ranges::find(program.buffers, name, &ProgramBuffer::name);
      if (found != program.buffers.end()) streams_[found->name] = {layer, &*found};
    }
  }

  /// For each chunk and each layer. A sketch is zero if only the host saw that stream.
  const std::vector<Sighting>& sightings() const { return sightings_; }

  int layers() const { return layers_; }

  Buffer allocate(size_t bytes) override { return device_->allocate(bytes); }

  void announce(const Chunk& chunk, int /*most_past*/) override {
    rows_ = chunk.rows();
    sightings_.resize(sightings_.size() + layers_, {Sketch(Probes::kSketchSize)});
  }

  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override {
    device_->execute(graph, ports, reporter);
    for (const Port& port : ports.inputs) {
      if (look_at(port, writer_) || port.name == kEmbeddingsName) writer_ = graph;
    }
    for (const Port& port : ports.outputs) look_at(port, std::string(graph));
  }

 private:
  /// False unless it is a stream. Each row counts alike, though a first token's is far longer than the others.
  bool look_at(const Port& port, const std::string& writer) {
    const auto found = streams_.find(port.name);
    if (found == streams_.end()) return false;
    const auto [layer, buffer] = found->second;
    Matrix values(std::min(rows_, static_cast<int>(port.bytes.size() / buffer->row_bytes())), buffer->columns);
    buffer->encoding.decode(port.bytes.data(), values.values);
    for (int row = 0; row < values.rows; ++row) {
      const float length = length_of(values.row(row));
      for (float& value : values.row(row)) value /= length;
    }
    sightings_[sightings_.size() - layers_ + layer] = {make_sketch(values.values, Probes::kSketchSize), writer};
    return true;
  }

  std::shared_ptr<Device> device_;
  int layers_;
  std::map<std::string, std::pair<int, const ProgramBuffer*>, std::less<>> streams_;
  int rows_ = 0;
  std::string writer_;
  std::vector<Sighting> sightings_;
};

std::string binary_of(const Program& program, const std::string& graph) {
  for (const Launch* launch : program.launches()) {
    if (launch->graph == graph) return fmt::format(", in context{}.bin", launch->context);
  }
  return "";
}

}  // namespace

Probes record_probes(const Graph& graph, const Program& program, std::shared_ptr<Device> device, Script script,
                     Reporter& reporter) {
  const auto watcher = std::make_shared<StreamWatcher>(graph, program, std::move(device));
  const std::unique_ptr<Model> model = make_program_model("npu", graph, program, watcher);
  Probes probes{{script}};
  if (graph.is_tower()) {
    run_tower(*model, script, reporter);
  } else {
    probes.logits = Recording::make(*model, std::move(script), reporter);
  }
  for (const auto& [sketch, writer] : watcher->sightings())
    probes.streams.insert(probes.streams.end(), sketch.begin(), sketch.end());
  return probes;
}

Probes read_probes(const Package& package, const Soc& soc, const Graph& graph, const Program& program) {
  const fs::path path = package.file(build_file(soc.name, kProbesFile));
  Probes probes = Probes::read(path);
  if (probes.picture.has_value() != graph.is_tower()) throw Error("{} is of another build", path.string());
  if (!probes.picture) return probes;
  // A build that was verified with --quick has answers for fewer tiles.
  Script& script = probes.logits.script = tile_script(graph, package.image_settings(), program, *probes.picture);
  script.resize(
      std::clamp<size_t>(probes.streams.size() / Probes::kSketchSize / (graph.layers() + 1), 1, script.size()));
  return probes;
}

ProbeResult replay_probes(const Probes& probes, const Graph& graph, const Program& program,
                          std::shared_ptr<Device> device, Reporter& reporter, const ProbeLimits& limits) {
  const auto watcher = std::make_shared<StreamWatcher>(graph, program, std::move(device));
  const std::unique_ptr<Model> model = make_program_model("npu", graph, program, watcher);
  ProbeResult result;
  if (graph.is_tower()) {
    run_tower(*model, probes.logits.script, reporter);
  } else {
    result.logits = probes.logits.compare(*model, reporter);
  }
  const auto& sightings = watcher->sightings();
  if (probes.streams.size() < sightings.size() * Probes::kSketchSize) throw Error("the probes are of another build");
  std::vector<double> drifts;
  for (const auto& [sketch, writer] : sightings) {
    const std::span expected = std::span(probes.streams).subspan(drifts.size() * sketch.size(), sketch.size());
    result.drift = std::max(result.drift, drifts.emplace_back(relative_distance(sketch, expected)));
  }
  if (result.logits.kl <= limits.kl && result.drift <= limits.drift) return result;

  Fault fault{
      .kind = FaultKind::Device,
      .layer = graph.layers(),
      .evidence = fmt::format("the probes' residual stream is up to {:.1f}% off what was recorded (limit {:.0f}%)",
                              100 * result.drift, 100 * limits.drift),
      .remedy = "compile again with the QNN release that runs it; --backend cpu works meanwhile.",
      .in_tower = graph.is_tower()};
  if (!graph.is_tower())
    fault.evidence +=
        fmt::format(", and their logits have a KL divergence of {:.4f} (limit {})", result.logits.kl, limits.kl);
  // What goes wrong in one layer shows in all behind it. If no stream is off by much, the head is.
  const double telling = limits.drift == 0 ? 0 : std::max(limits.drift / 16, result.drift / 4);
  const auto first = std::ranges::find_if(drifts, [&](double drift) { return drift > telling; });
  if (first != drifts.end()) {
    fault.layer = (first - drifts.begin()) % watcher->layers();
    fault.graph = sightings[first - drifts.begin()].graph;
    fault.evidence += binary_of(program, fault.graph);
  }
  throw FaultFound(fault);
}

}  // namespace hexlm
