#include "npu/qnn/context.hpp"

#include <bit>
#include <optional>

#include "base/error.hpp"
#include "npu/qnn/shared_memory.hpp"

namespace hexlm::qnn {
namespace {

constexpr Setting kShareWeights = {.option = 1, .at_8 = 1};
constexpr Setting kHighestOptimization = {.option = 1, .at_8 = 3, .at_12 = std::bit_cast<uint32_t>(3.0F)};
constexpr uint32_t kVtcmOption = 3;
constexpr uint32_t kHvxThreadsOption = 6;  // without it, a graph takes 4 at most

/// The events of one call.
class Profile {
 public:
  explicit Profile(const Backend& backend) : backend_(backend) {
    constexpr uint32_t kBasicLevel = 1;
    Handle handle = nullptr;
    backend.call(kProfileCreate, backend.handle(), kBasicLevel, &handle);
    owned_ = backend.own(handle, kProfileFree);
  }

  Handle handle() const { return owned_.get(); }

  /// With those inside them.
  std::vector<Event> events() const {
    const uint64_t* found = nullptr;
    uint32_t count = 0;
    backend_.call(kProfileEvents, handle(), &found, &count);
    std::vector<uint64_t> ids(found, found + count);
    std::vector<Event> events;
    for (size_t next = 0; next < ids.size(); ++next) {
      backend_.call(kEventData, ids[next], &events.emplace_back());
      backend_.call(kSubEvents, ids[next], &found, &count);
      ids.insert(ids.end(), found, found + count);
    }
    return events;
  }

 private:
  const Backend& backend_;
  Owned owned_;
};

std::string label_of(const Event& event) {
  static constexpr std::array kUnits = {"", ", microseconds", ", bytes", ", cycles"};
  return fmt::format("{}{}", event.label != nullptr ? event.label : fmt::format("event {}", event.type),
                     event.unit < kUnits.size() ? kUnits[event.unit] : "");
}

}  // namespace

Binary::Binary(const Backend& backend, Bytes contents)
    : bytes(std::move(contents)), metadata(read_metadata(backend.target().qnn_folder, bytes)) {
  // Without a SoC that it understands, QNN compiles for an old HTP and says nothing.
  const Soc& soc = backend.target().soc;
  if (metadata.soc_id != soc.id || metadata.htp != soc.htp) {
    const Soc* other = soc_with_id(metadata.soc_id);
    throw Error("the context binary is for {} with HTP v{}, but {} has v{}",
                other != nullptr ? std::string(other->name) : fmt::format("SoC number {}", metadata.soc_id),
                metadata.htp, soc.name, soc.htp);
  }
  check_can_load(backend.version(), metadata.qnn_version);
}

Context::Context(const Backend& backend, bool share_weights) : backend_(backend) {
  const Settings settings(share_weights ? std::vector{kShareWeights} : std::vector<Setting>());
  Handle handle = nullptr;
  backend_.call(kContextCreate, backend_.handle(), backend_.device(), settings.list(), &handle);
  context_ = backend_.own(handle, kContextFree, nullptr);
}

Context::Context(const Backend& backend, const Binary& binary, const std::vector<Setting>& settings)
    : backend_(backend) {
  Handle handle = nullptr;
  backend_.call(kContextFromBinary, backend_.handle(), backend_.device(), Settings(settings).list(),
                binary.bytes.data(), binary.bytes.size(), &handle, nullptr);
  context_ = backend_.own(handle, kContextFree, nullptr);
  binary.bytes.page_out();
  for (const GraphSignature& signature : binary.metadata.graphs) {
    within(fmt::format("the context binary lists the graph {}, but lacks it", signature.name),
           [&] { backend_.call(kGraphRetrieve, context_.get(), signature.name.c_str(), &handle); });
    graphs_[signature.name] = {handle, signature};
  }
}

GraphCost Context::compile(const StaticGraph& graph, const std::vector<Weight>& weights) {
  const Soc& soc = backend_.target().soc;
  const int vtcm_megabytes = graph.vtcm_megabytes == 0 ? soc.vtcm_megabytes : graph.vtcm_megabytes;
  const Settings settings({kHighestOptimization,
                           {.option = kVtcmOption, .at_8 = static_cast<uint32_t>(vtcm_megabytes)},
                           {.option = kHvxThreadsOption, .at_8 = static_cast<uint32_t>(soc.hvx_threads)}});
  Handle handle = nullptr;
  backend_.call(kGraphCreate, context_.get(), graph.name.c_str(), settings.list(), &handle);
  graphs_[graph.name] = {handle, translate(graph, weights, backend_, handle)};

  const Profile profile(backend_);
  backend_.call(kFinalize, handle, profile.handle(), nullptr);
  const std::vector<Event> events = profile.events();
  const auto cycles = std::ranges::find(events, Event::Cycles, &Event::type);
  return {cycles == events.end() ? 0 : static_cast<int64_t>(cycles->value), take_logged_traffic()};
}

const Context::CompiledGraph& Context::find(std::string_view graph) const {
  const auto found = graphs_.find(graph);
  if (found == graphs_.end()) throw Error("the context binary lacks the graph {}", graph);
  return found->second;
}

void Context::execute(std::string_view graph, const Ports& ports, SharedMemory* shared) const {
  const CompiledGraph& found = find(graph);
  const auto bind = [&](const std::vector<TensorSignature>& tensors, const std::vector<Port>& side) {
    std::vector<TensorRecord> records;
    records.reserve(tensors.size());
    for (const TensorSignature& tensor : tensors) {
      const Port& port = find_port(side, tensor.name, tensor.bytes(), records.size());
      TensorRecord& record = records.emplace_back(tensor.record);
      record.name = tensor.name.c_str();
      record.dims = tensor.dims.data();
      record.is_registered = shared != nullptr ? 1 : 0;
      record.data = shared != nullptr ? shared->handle_of(port, handle()) : static_cast<void*>(port.bytes.data());
      record.data_bytes = shared != nullptr ? 0 : tensor.bytes();
    }
    return records;
  };
  const std::vector<TensorRecord> inputs = bind(found.signature.inputs, ports.inputs);
  std::vector<TensorRecord> outputs = bind(found.signature.outputs, ports.outputs);
  std::optional<Profile> profile;
  if (ports.measurements != nullptr) profile.emplace(backend_);
  backend_.call(kExecute, found.handle, inputs.data(), inputs.size(), outputs.data(), outputs.size(),
                profile ? profile->handle() : nullptr, nullptr);
  if (!profile) return;
  for (const Event& event : profile->events()) {
    if (event.type != Event::HvxThreads) (*ports.measurements)[label_of(event)] += static_cast<int64_t>(event.value);
  }
}

void Context::save(const fs::path& path) const {
  uint64_t size = 0;
  backend_.call(kBinarySize, context_.get(), &size);
  Buffer buffer(size);
  backend_.call(kBinary, context_.get(), buffer.data(), buffer.size(), &size);
  const Bytes bytes = std::move(buffer).freeze().slice(0, size);
  try {
    const Binary binary(backend_, bytes);
    for (const auto& entry : graphs_) {
      if (std::ranges::count(binary.metadata.graphs, entry.first, &GraphSignature::name) != 1)
        throw Error("it lacks the graph {}", entry.first);
    }
  } catch (const Error& error) {
    throw error.within("the binary that QNN wrote").with_kind(ErrorKind::Unverified);
  }
  write_file(path, bytes.text());
}

}  // namespace hexlm::qnn
