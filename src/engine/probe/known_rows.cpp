#include "engine/probe/known_rows.hpp"

#include <cmath>
#include <numeric>

namespace hexlm {

KnownRows::KnownRows(const Graph& graph, const Program& program, const Probes& probes, std::shared_ptr<Device> device)
    : DeviceWrapper(std::move(device)), probes_(probes) {
  if (probes.known_chunks == 0) return;
  const std::map<std::string, int> states = layers_of_new_rows(graph, program);
  std::map<std::string, int> layers = states;
  layers[std::string(kLogitsName)] = graph.layers();
  for (ValueId id = 0; id < graph.size(); ++id) {
    const int layer = graph.nodes[id].layer;
    layers[added_name(id)] = layers[inner_name(layer, id)] = layer;
  }
  for (const Schedule* schedule : {&program.schedule_for(0, 1, program.context), &program.head_for(1)}) {
    for (const Step& step : schedule->steps) {
      const auto* launch = std::get_if<Launch>(&step);
      for (size_t i = 0; launch != nullptr && i < launch->outputs.size(); ++i) {
        const ProgramBuffer& buffer = program.buffers[launch->outputs[i].buffer];
        if (!layers.contains(buffer.name)) continue;
        std::vector<size_t>& planes = by_name_[buffer.name] = {};
        for (const ProgramBuffer& plane : buffer.each_plane()) {
          planes.push_back(outputs_.size());
          outputs_.push_back({plane, layers[buffer.name], launch->graph, states.contains(buffer.name), chunk_bytes_});
          chunk_bytes_ += plane.row_bytes();
        }
      }
    }
  }
  found_.resize(probes.known_chunks * chunk_bytes_);
  if (!probes.known_rows.empty() && probes.known_rows.size() != found_.size())
    throw Error("the probes are of another build");
}

void KnownRows::execute(std::string_view graph, const Ports& ports, Reporter& reporter) {
  DeviceWrapper::execute(graph, ports, reporter);
  if (chunk() >= probes_.known_chunks) return;
  for (const Port& port : ports.outputs) {
    const auto planes = by_name_.find(port.name);
    for (size_t plane = 0; planes != by_name_.end() && plane < planes->second.size(); ++plane) {
      const Output& output = outputs_[planes->second[plane]];
      const std::span row = plane_in(port.bytes, plane, planes->second.size()).first(output.buffer.row_bytes());
      const size_t offset = chunk() * chunk_bytes_ + output.offset;
      std::ranges::copy(row, &found_[offset]);
      if (output.is_state && !probes_.known_rows.empty())
        std::copy_n(&probes_.known_rows[offset], row.size(), row.begin());
    }
  }
}

std::vector<float> KnownRows::distances(const Output& output, bool from_found) const {
  const ProgramBuffer& buffer = output.buffer;
  std::vector<float> recorded(buffer.columns);
  std::vector<float> other(buffer.columns);
  std::vector<float> squares(output.tiles());
  for (int chunk = 0; chunk < probes_.known_chunks; ++chunk) {
    const size_t offset = chunk * chunk_bytes_ + output.offset;
    buffer.encoding.decode(&probes_.known_rows[offset], recorded);
    if (from_found) buffer.encoding.decode(&found_[offset], other);
    const float length = length_of(recorded) + rounding_of(buffer);
    for (int i = 0; i < buffer.columns; ++i) squares[i / kTile] += std::pow((other[i] - recorded[i]) / length, 2.0F);
  }
  squares.push_back(std::accumulate(squares.begin(), squares.end(), 0.0F));
  for (float& square : squares) square = std::sqrt(square / static_cast<float>(probes_.known_chunks));
  return squares;
}

}  // namespace hexlm
