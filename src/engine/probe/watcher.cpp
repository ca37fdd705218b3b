#include "engine/probe/watcher.hpp"

#include <cmath>

namespace hexlm {

std::map<std::string, int> layers_of_new_rows(const Graph& graph, const Program& program) {
  std::map<std::string, int> layers;
  for (const Step& step : program.schedules.front().steps) {
    const auto* append = std::get_if<AppendRows>(&step);
    for (size_t state = 0; append != nullptr && state < program.states.size(); ++state) {
      if (std::ranges::count(program.states[state], append->to) > 0)
        layers[program.buffers[append->from].name] = graph.nodes[graph.states[state].writer].layer;
    }
  }
  return layers;
}

float rounding_of(const ProgramBuffer& buffer) {
  constexpr float kFinestHalf = 0x1p-24F;
  return (buffer.encoding.is_fp16 ? kFinestHalf : buffer.encoding.scale) *
         std::sqrt(static_cast<float>(buffer.columns));
}

Watcher::Watcher(const Graph& graph, const Program& program, std::shared_ptr<Device> device)
    : DeviceWrapper(std::move(device)), layers_(graph.layers() + (graph.takes(kTokens) ? 0 : 1)) {
  const auto watch = [&](std::string_view name, Probes::Kind kind, int layer) {
    const auto found = std::ranges::find(program.buffers, name, &ProgramBuffer::name);
    if (found != program.buffers.end()) watched_[found->name] = {kind, layer, found->each_plane()};
  };
  for (int layer = 0; layer < graph.layers(); ++layer) watch(stream_name(layer), Probes::Streams, layer);
  watch(kLogitsName, graph.takes(kTokens) ? Probes::Added : Probes::Streams, graph.layers());
  for (size_t i = 1; i < graph.outputs.size(); ++i) watch(output_name(i), Probes::Added, graph.layers());
  // The host adds the last layer's experts, so only the head gets to see that stream.
  if (graph.has_experts()) watch(kWantedRowsName, Probes::Streams, layers_ - 1);
  for (ValueId id = 0; id < graph.size(); ++id) {
    if (graph.nodes[id].is<Add>()) watch(added_name(id), Probes::Added, graph.nodes[id].layer);
  }
  for (const auto& [name, layer] : layers_of_new_rows(graph, program)) watch(name, Probes::Cached, layer);
}

void Watcher::announce(const Chunk& chunk, int most_past) {
  DeviceWrapper::announce(chunk, most_past);
  std::vector<Sighting>& streams = sightings_[Probes::Streams];
  streams.resize(streams.size() + layers_, {Sketch(Probes::kSketchSize)});
}

void Watcher::execute(std::string_view graph, const Ports& ports, Reporter& reporter) {
  DeviceWrapper::execute(graph, ports, reporter);
  for (const Port& port : ports.inputs) {
    const auto found = watched_.find(port.name);
    const bool is_stream = found != watched_.end() && found->second.kind == Probes::Streams;
    if (is_stream) look_at(port, found->second, writer_);
    if (is_stream || port.name == kEmbeddingsName) writer_ = graph;
  }
  for (const Port& port : ports.outputs) {
    if (const auto found = watched_.find(port.name); found != watched_.end()) look_at(port, found->second, graph);
  }
}

void Watcher::look_at(const Port& port, const Watched& watched, std::string_view writer) {
  for (size_t plane = 0; plane < watched.planes.size(); ++plane)
    look_at_plane(plane_in(port.bytes, plane, watched.planes.size()), watched.planes[plane], watched, writer);
}

/// Each row counts alike, though a first token's is far longer than the others.
void Watcher::look_at_plane(std::span<const std::byte> bytes, const ProgramBuffer& buffer, const Watched& watched,
                            std::string_view writer) {
  Matrix values(std::min(rows(), static_cast<int>(bytes.size() / buffer.row_bytes())), buffer.columns);
  buffer.encoding.decode(bytes.data(), values.values);
  float size = 0;
  for (int row = 0; row < values.rows; ++row) {
    const float length = length_of(values.row(row));
    size += std::log(length + rounding_of(buffer)) / static_cast<float>(values.rows);
    for (float& value : values.row(row)) value /= length;
  }
  std::vector<Sighting>& all = sightings_[watched.kind];
  Sighting& sighting = watched.kind == Probes::Streams ? all[all.size() - layers_ + watched.layer] : all.emplace_back();
  sighting = {make_sketch(values.values, Probes::kSketchSize),
              size,
              chunk(),
              rows(),
              watched.layer,
              std::string(writer),
              buffer.name};
}

}  // namespace hexlm
