#include "verify/samples.hpp"

#include "base/error.hpp"

namespace hexlm {
namespace {

const Tensor& find_sample(const Samples& samples, const StaticGraph& graph, const StaticTensor& input) {
  const std::string ending = "/" + input.name;
  if (const auto own = samples.find(graph.name + ending); own != samples.end()) return own->second;
  for (const auto& [name, tensor] : samples) {
    if (name.ends_with(ending) && tensor.data.size() == input.bytes()) return tensor;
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

SampledLaunch::SampledLaunch(const StaticGraph& graph, const Samples& samples) {
  for (const StaticTensor& tensor : graph.tensors) {
    if (tensor.role != Role::Input && tensor.role != Role::Output) continue;
    const std::span bytes = memory_.emplace_back(tensor.bytes()).span();
    (tensor.role == Role::Input ? ports_.inputs : ports_.outputs).push_back({tensor.name, bytes});
    if (tensor.role == Role::Output) continue;
    const Bytes sample = find_sample(samples, graph, tensor).data.slice(0, bytes.size());
    std::ranges::copy(sample.span(), bytes.begin());
    sample.page_out();
  }
}

}  // namespace hexlm
