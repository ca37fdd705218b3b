#include "npu/qnn/context.hpp"

#include <bit>

#include "base/error.hpp"
#include "npu/qnn/translate.hpp"

namespace hexlm::qnn {
namespace {

constexpr Setting kShareWeights = {.option = 1, .at_8 = 1};
constexpr Setting kHighestOptimization = {.option = 1, .at_8 = 3, .at_12 = std::bit_cast<uint32_t>(3.0F)};
constexpr Setting kAllOfVtcm = {.option = 3, .at_8 = 0};
constexpr uint32_t kBasicProfile = 1;

int64_t find_cycles(const Backend& backend, std::span<const uint64_t> events) {
  for (const uint64_t id : events) {
    Event event;
    backend.call(kEventData, id, &event);
    if (event.type == Event::Cycles) return static_cast<int64_t>(event.value);
    const uint64_t* inner = nullptr;
    uint32_t count = 0;
    backend.call(kSubEvents, id, &inner, &count);
    if (const int64_t cycles = find_cycles(backend, {inner, count})) return cycles;
  }
  return 0;
}

std::vector<TensorRecord> bind(const std::vector<TensorSignature>& tensors, const std::vector<Port>& ports) {
  std::vector<TensorRecord> records;
  for (const TensorSignature& tensor : tensors) {
    TensorRecord& record = records.emplace_back(tensor.record);
    record.name = tensor.name.c_str();
    record.dims = tensor.dims.data();
    record.data = find_port(ports, tensor.name, tensor.bytes()).data();
    record.data_bytes = tensor.bytes();
  }
  return records;
}

// Without a SoC that it understands, QNN compiles for an old HTP and says nothing.
void check_soc(const Metadata& metadata, const Soc& soc) {
  if (metadata.soc_id == soc.id && metadata.htp == soc.htp) return;
  throw Error("the context binary is for SoC {} with HTP v{}, but {} is SoC {} with v{}", metadata.soc_id, metadata.htp,
              soc.name, soc.id, soc.htp);
}

}  // namespace

Context::Context(const Target& target, bool share_weights) : target_(target), backend_(target.qnn_folder, target.soc) {
  const Settings settings(share_weights ? std::vector{kShareWeights} : std::vector<Setting>());
  Handle handle = nullptr;
  backend_.call(kContextCreate, backend_.handle(), backend_.device(), settings.list(), &handle);
  context_ = backend_.own(handle, kContextFree, nullptr);
}

Context::Context(const Target& target, const Bytes& binary) : target_(target), backend_(target.qnn_folder, target.soc) {
  const Metadata metadata = read_metadata(target.qnn_folder, binary);
  check_soc(metadata, target.soc);
  Handle handle = nullptr;
  backend_.call(kContextFromBinary, backend_.handle(), backend_.device(), nullptr, binary.data(), binary.size(),
                &handle, nullptr);
  context_ = backend_.own(handle, kContextFree, nullptr);
  for (const GraphSignature& signature : metadata.graphs) {
    backend_.call(kGraphRetrieve, context_.get(), signature.name.c_str(), &handle);
    graphs_[signature.name] = {handle, signature};
  }
}

GraphCost Context::compile(const StaticGraph& graph, const std::vector<Weight>& weights) {
  const Settings settings({kHighestOptimization, kAllOfVtcm});
  Handle handle = nullptr;
  backend_.call(kGraphCreate, context_.get(), graph.name.c_str(), settings.list(), &handle);
  graphs_[graph.name] = {handle, translate(graph, weights, backend_, handle)};

  Handle profile = nullptr;
  backend_.call(kProfileCreate, backend_.handle(), kBasicProfile, &profile);
  const Owned profile_owner = backend_.own(profile, kProfileFree);
  backend_.call(kFinalize, handle, profile, nullptr);
  const uint64_t* events = nullptr;
  uint32_t count = 0;
  backend_.call(kProfileEvents, profile, &events, &count);
  return {find_cycles(backend_, {events, count}), take_logged_traffic()};
}

void Context::execute(std::string_view graph, const Ports& ports, Reporter& /*reporter*/) {
  const auto found = graphs_.find(graph);
  if (found == graphs_.end()) throw Error("the context binary lacks the graph {}", graph);
  const auto& [handle, signature] = found->second;
  const std::vector<TensorRecord> inputs = bind(signature.inputs, ports.inputs);
  std::vector<TensorRecord> outputs = bind(signature.outputs, ports.outputs);
  backend_.call(kExecute, handle, inputs.data(), inputs.size(), outputs.data(), outputs.size(), nullptr, nullptr);
}

void Context::save(const fs::path& path) const {
  uint64_t size = 0;
  backend_.call(kBinarySize, context_.get(), &size);
  Buffer buffer(size);
  backend_.call(kBinary, context_.get(), buffer.data(), buffer.size(), &size);
  const Bytes binary = std::move(buffer).freeze().slice(0, size);

  const Metadata metadata = read_metadata(target_.qnn_folder, binary);
  check_soc(metadata, target_.soc);
  for (const auto& entry : graphs_) {
    if (std::ranges::count(metadata.graphs, entry.first, &GraphSignature::name) != 1) {
      throw Error("the context binary that QNN wrote lacks the graph {}", entry.first);
    }
  }
  write_file(path, binary.text());
}

}  // namespace hexlm::qnn
