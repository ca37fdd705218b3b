#include "engine/probe/probe.hpp"

#include "base/fault.hpp"
#include "base/sketch.hpp"
#include "engine/vision.hpp"
#include "npu/runner.hpp"

namespace hexlm {
namespace {

/// Passes launches on, and sketches each layer's residual stream and new keys and values as they go by.
class StreamWatcher final : public Device {
 public:
  struct Sighting {
    Sketch sketch;
    std::string graph;  // that computed the layer, but for its experts
    int layer = 0;
    std::string tensor;
  };

  StreamWatcher(const Graph& graph, const Program& program, std::shared_ptr<Device> device)
      : device_(std::move(device)), layers_(graph.layers() + (graph.gives(kLogits) ? 0 : 1)) {
    for (int layer = 0; layer < layers_; ++layer) {
      const std::string name = layer < graph.layers() ? stream_name(layer) : std::string(kLogitsName);
      const auto found = std::ranges::find(program.buffers, name, &ProgramBuffer::name);
      if (found != program.buffers.end()) streams_[found->name] = {layer, &*found};
    }
    // The host adds the last layer's experts, so only the head gets to see that stream.
    const auto wanted = std::ranges::find(program.buffers, kWantedRowsName, &ProgramBuffer::name);
    if (graph.has_experts() && wanted != program.buffers.end()) streams_[wanted->name] = {layers_ - 1, &*wanted};

    for (const Step& step : program.schedules.front().steps) {
      const auto* append = std::get_if<AppendRows>(&step);
      for (size_t state = 0; append != nullptr && state < program.states.size(); ++state) {
        const ProgramBuffer& fresh = program.buffers[append->from];
        if (std::ranges::count(program.states[state], append->to) > 0)
          fresh_rows_[fresh.name] = {graph.nodes[graph.states[state].writer].layer, &fresh};
      }
    }
  }

  /// For each chunk and each layer. A sketch is zero if only the host saw that stream.
  const std::vector<Sighting>& sightings() const { return sightings_; }

  /// For each chunk and each KV head's keys and values.
  const std::vector<Sighting>& cached() const { return cached_; }

  std::shared_ptr<ProgramMemory> provide(const Program& program, int length) override {
    return device_->provide(program, length);
  }
  Burst burst() override { return device_->burst(); }

  void announce(const Chunk& chunk, int /*most_past*/) override {
    rows_ = chunk.rows();
    sightings_.resize(sightings_.size() + layers_, {Sketch(Probes::kSketchSize)});
  }

  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override {
    device_->execute(graph, ports, reporter);
    for (const Port& port : ports.inputs) {
      if (look_at(port, writer_) || port.name == kEmbeddingsName) writer_ = graph;
    }
    for (const Port& port : ports.outputs) {
      look_at(port, std::string(graph));
      if (const auto found = fresh_rows_.find(port.name); found != fresh_rows_.end())
        cached_.push_back(
            {sketch_rows(port, *found->second.second), std::string(graph), found->second.first, found->first});
    }
  }

 private:
  using Watched = std::map<std::string, std::pair<int, const ProgramBuffer*>, std::less<>>;  // with its layer

  /// Each row counts alike, though a first token's is far longer than the others.
  Sketch sketch_rows(const Port& port, const ProgramBuffer& buffer) const {
    Matrix values(std::min(rows_, static_cast<int>(port.bytes.size() / buffer.row_bytes())), buffer.columns);
    buffer.encoding.decode(port.bytes.data(), values.values);
    for (int row = 0; row < values.rows; ++row) {
      const float length = length_of(values.row(row));
      for (float& value : values.row(row)) value /= length;
    }
    return make_sketch(values.values, Probes::kSketchSize);
  }

  /// False unless it is a stream.
  bool look_at(const Port& port, const std::string& writer) {
    const auto found = streams_.find(port.name);
    if (found == streams_.end()) return false;
    const auto [layer, buffer] = found->second;
    sightings_[sightings_.size() - layers_ + layer] = {sketch_rows(port, *buffer), writer, layer};
    return true;
  }

  std::shared_ptr<Device> device_;
  int layers_;
  Watched streams_;
  Watched fresh_rows_;
  int rows_ = 0;
  std::string writer_;
  std::vector<Sighting> sightings_;
  std::vector<Sighting> cached_;
};

using Sightings = std::vector<StreamWatcher::Sighting>;

std::vector<float> sketches_of(const Sightings& sightings) {
  std::vector<float> all;
  for (const auto& sighting : sightings) all.insert(all.end(), sighting.sketch.begin(), sighting.sketch.end());
  return all;
}

std::vector<double> drifts_of(const Sightings& sightings, std::span<const float> recorded) {
  if (recorded.size() < sightings.size() * Probes::kSketchSize) throw Error("the probes are of another build");
  std::vector<double> drifts;
  for (const auto& sighting : sightings)
    drifts.push_back(
        relative_distance(sighting.sketch, recorded.subspan(drifts.size() * Probes::kSketchSize, Probes::kSketchSize)));
  return drifts;
}

std::string binary_of(const Program& program, const std::string& graph) {
  for (const Launch* launch : program.launches()) {
    if (launch->graph == graph) return fmt::format(", in context{}.bin", launch->binary);
  }
  return "";
}

}  // namespace

Probes record_probes(const Graph& graph, const Program& program, std::shared_ptr<Device> device, Script script,
                     Reporter& reporter) {
  const auto watcher = std::make_shared<StreamWatcher>(graph, program, std::move(device));
  const std::unique_ptr<Model> model = make_program_model("npu", graph, program, watcher);
  Probes probes{{script}};
  if (graph.gives(kLogits)) {
    probes.logits = Recording::make(*model, std::move(script), reporter);
  } else {
    embed_tiles(*model, script, reporter);
  }
  probes.streams = sketches_of(watcher->sightings());
  probes.cached = sketches_of(watcher->cached());
  return probes;
}

Probes read_probes(const Package& package, const Soc& soc, const Graph& graph, const Program& program) {
  const fs::path path = package.file(build_file(soc.name, kProbesFile));
  Probes probes = Probes::read(path);
  if (probes.picture.has_value() != graph.takes(kPatches)) throw Error("{} is of another build", path.string());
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
  if (graph.gives(kLogits)) {
    result.logits = probes.logits.compare(*model, reporter);
  } else {
    embed_tiles(*model, probes.logits.script, reporter);
  }
  const auto& sightings = watcher->sightings();
  const std::vector<double> drifts = drifts_of(sightings, probes.streams);
  const std::vector<double> cache_drifts = drifts_of(watcher->cached(), probes.cached);
  for (const double drift : drifts) result.drift = std::max(result.drift, drift);
  for (const double drift : cache_drifts) result.cache_drift = std::max(result.cache_drift, drift);
  const bool streams_hold = result.logits.kl <= limits.kl && result.drift <= limits.drift;
  if (streams_hold && result.cache_drift <= limits.cache_drift) return result;

  Fault fault{
      .kind = FaultKind::Device,
      .layer = graph.layers(),
      .evidence = fmt::format("the probes' residual stream is up to {:.1f}% off what was recorded (limit {:.0f}%)",
                              100 * result.drift, 100 * limits.drift),
      .remedy = "compile again with the QNN release that runs it; --backend cpu works meanwhile.",
      .in_tower = graph.takes(kPatches)};
  if (graph.gives(kLogits))
    fault.evidence +=
        fmt::format(", and their logits have a KL divergence of {:.4f} (limit {})", result.logits.kl, limits.kl);
  if (streams_hold) {
    const auto& worst = watcher->cached()[std::ranges::max_element(cache_drifts) - cache_drifts.begin()];
    throw FaultFound(
        {FaultKind::Device, worst.layer, worst.tensor, worst.graph,
         fmt::format("what the probes add to the KV cache is {:.0f}% off what was recorded (limit {:.0f}%){}",
                     100 * result.cache_drift, 100 * limits.cache_drift, binary_of(program, worst.graph)),
         fault.remedy});
  }
  // What goes wrong in one layer shows in all behind it. If no stream is off by much, the head is.
  const double telling = limits.drift == 0 ? 0 : std::max(limits.drift / 16, result.drift / 4);
  const auto first = std::ranges::find_if(drifts, [&](double drift) { return drift > telling; });
  if (first != drifts.end()) {
    fault.layer = sightings[first - drifts.begin()].layer;
    fault.graph = sightings[first - drifts.begin()].graph;
    fault.evidence += binary_of(program, fault.graph);
  }
  fault.in_head = fault.layer == graph.layers();
  throw FaultFound(fault);
}

}  // namespace hexlm
