#include "verify/gates/samples.hpp"

#include "base/error.hpp"

namespace hexlm {
namespace {

const Tensor& find_sample(const Samples& samples, const StaticGraph& graph, const Port& input) {
  const std::string ending = fmt::format("/{}", input.name);
  if (const auto own = samples.find(graph.name + ending); own != samples.end()) return own->second;
  for (const auto& [name, tensor] : samples) {
    if (name.ends_with(ending) && tensor.data.size() == input.bytes.size()) return tensor;
  }
  throw Error("the graph {} was never launched, so it cannot be checked", graph.name);
}

}  // namespace

void LaunchSampler::execute(std::string_view graph, const Ports& ports, Reporter& reporter) {
  for (const Port& port : ports.inputs) {
    samples_[fmt::format("{}/{}", graph, port.name)] = {
        DType::U8, {std::ssize(port.bytes)}, Bytes::copy_of(port.bytes)};
  }
  device_->execute(graph, ports, reporter);
}

LaunchMemory::LaunchMemory(const StaticGraph& graph) {
  for (const StaticTensor& tensor : graph.tensors) {
    if (tensor.role != Role::Input && tensor.role != Role::Output) continue;
    (tensor.role == Role::Input ? ports_.inputs : ports_.outputs)
        .push_back({tensor.name, memory_.emplace_back(tensor.bytes())});
  }
}

void fill_from_samples(const StaticGraph& graph, const Samples& samples, const Ports& ports) {
  for (const Port& port : ports.inputs) {
    const Bytes sample = find_sample(samples, graph, port).data.slice(0, port.bytes.size());
    std::ranges::copy(sample.span(), port.bytes.begin());
    sample.page_out();
  }
}

}  // namespace hexlm
