#include "npu/qnn/isolated.hpp"

#include <cstring>
#include <numeric>

#include "base/strings.hpp"
#include "base/system.hpp"

namespace hexlm::qnn {
namespace {

using Packet = ChildProcess::Packet;

constexpr const char* kChildName = "Qualcomm's QNN";

// For a call whose work is unknown. The largest graph that a context can hold needs minutes.
constexpr double kPatienceSeconds = 3600;

/// Some ten times what compiling or simulating the graph takes on one slow core.
double patience_for(const StaticGraph& graph, const std::vector<Weight>& weights) {
  double seconds = 60 + 0.1 * static_cast<double>(graph.nodes.size());
  for (const StaticNode& node : graph.nodes) {
    seconds += 1e-6 * static_cast<double>(graph.tensors[node.output].size());
    if (node.op == HtpOp::Conv) seconds += 2e-6 * weights[node.weight].rows * weights[node.weight].columns;
  }
  return seconds;
}

/// Each is what the kernel, the C library or QNN says when an allocation or a new thread's stack is refused.
bool lacked_memory(const Error& error) {
  static constexpr std::array<std::string_view, 8> kSigns = {ChildProcess::kKilled,
                                                             "bad_alloc",
                                                             "annot allocate memory",
                                                             "failed to map segment",
                                                             "Unable to mmap",
                                                             "Error creating thread: 11",
                                                             "Resource temporarily unavailable",
                                                             "out of memory"};
  const std::string_view text = error.what();
  return std::ranges::any_of(kSigns, [&](std::string_view sign) { return text.find(sign) != text.npos; });
}

/// Waits for the child. A failure that is QNN's own goes to `explain` first, which may throw another error in its
/// place.
Packet ask_qnn(const std::function<Packet()>& wait, const std::function<void(const Error&)>& explain = {}) {
  try {
    return wait();
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::Cancelled) throw;
    if (lacked_memory(error)) {
      const std::optional<uint64_t> limit = memory_limit();
      throw HostFailure(
          Error("there is too little memory for {}{}:\n{}", kChildName,
                limit ? fmt::format(", since ulimit allows only {}", format_bytes(*limit)) : "", error.what())
              .with_hint("{}. A large model needs less with a lower --compiler-memory and fewer --threads.",
                         limit ? "raise the limit" : "free some memory"));
    }
    if (std::string_view(error.what()).find(ChildProcess::kStopped) != std::string_view::npos)
      throw HostFailure(
          error.with_hint("run the same command again. If no one sent that signal, memory may be short."));
    if (explain) explain(error);
    throw;
  }
}

template <class T>
std::string as_text(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

template <class T>
T from_text(const std::string& text) {
  T value{};
  std::memcpy(&value, text.data(), std::min(text.size(), sizeof(value)));
  return value;
}

/// The child's side. A request is a verb and its arguments.
struct Server {
  Target target;
  std::function<std::unique_ptr<Context>(const Backend&)> open;
  std::function<GraphCost(Context&, size_t graph)> compile;
  std::shared_ptr<Backend> backend;
  std::shared_ptr<Context> context;

  Packet operator()(Packet request) {
    const std::string& verb = request.at(0);
    if (verb == "open") {
      backend = std::make_shared<Backend>(target);
      context = open(*backend);
      return {};
    }
    if (verb == "compile") return {as_text(compile(*context, from_text<size_t>(request.at(1))))};
    if (verb == "execute" || verb == "profile") return execute(request);
    context->save(request.at(1));
    return {};
  }

  /// After the verb: the graph, the number of inputs, and a name and bytes for each input and each output.
  /// The reply has the outputs' bytes, and then a label and a value for each measurement.
  Packet execute(Packet& request) const {
    const auto inputs = from_text<size_t>(request.at(2));
    Ports ports;
    for (size_t i = 3; i + 1 < request.size(); i += 2) {
      (ports.inputs.size() < inputs ? ports.inputs : ports.outputs)
          .push_back({request[i], std::as_writable_bytes(std::span(request[i + 1]))});
    }
    Measurements measurements;
    if (request[0] == "profile") ports.measurements = &measurements;
    context->execute(request[1], ports);
    Packet reply;
    for (size_t i = 4 + 2 * inputs; i < request.size(); i += 2) reply.push_back(std::move(request[i]));
    for (const auto& [label, value] : measurements) reply.insert(reply.end(), {label, as_text(value)});
    return reply;
  }
};

}  // namespace

IsolatedContext::IsolatedContext(const Target& target, std::span<const StaticGraph> graphs,
                                 const std::vector<Weight>& weights, bool share_weights, Reporter& reporter) {
  std::vector<size_t> order(graphs.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](size_t index) { return graphs[index].vtcm_megabytes; });
  child_.emplace(
      kChildName,
      Server{target, [&](const Backend& backend) { return std::make_unique<Context>(backend, share_weights); },
             [&](Context& opened, size_t graph) { return opened.compile(graphs[graph], weights); }});
  std::vector<StaticGraph> others;
  {
    Progress progress(reporter, fmt::format("compiling for {}", target.soc.name), std::ssize(graphs));
    ask_qnn([&] { return child_->call({"open"}, kPatienceSeconds, progress); });
    for (const size_t index : order) {
      const StaticGraph& graph = graphs[index];
      if (graph.vtcm_megabytes != graphs[order.back()].vtcm_megabytes) others.push_back(graph);
      const double patience = patience_[graph.name] =
          target.patience_seconds > 0 ? target.patience_seconds : patience_for(graph, weights);
      const Packet reply = ask_qnn(
          [&] {
            return child_->call({"compile", as_text(index)}, patience, progress);
          },
          [&](const Error& error) { throw GraphFailure(error, graph.name, false); });
      costs_[graph.name] = from_text<GraphCost>(reply.at(0));
      progress.advance();
    }
  }
  if (!others.empty()) twin_ = std::make_unique<IsolatedContext>(target, others, weights, false, reporter);
}

IsolatedContext::IsolatedContext(const Target& target, const fs::path& binary, Reporter& reporter) {
  child_.emplace(kChildName, Server{target, [&](const Backend& backend) {
                                      return std::make_unique<Context>(backend, Binary(backend, map_file(binary)));
                                    }});
  Progress progress(reporter, fmt::format("loading {}", binary.filename().string()), 0);
  ask_qnn([&] { return child_->call({"open"}, kPatienceSeconds, progress); });
}

void IsolatedContext::execute(std::string_view graph, const Ports& ports, Reporter& reporter) {
  if (twin_ != nullptr && twin_->costs_.contains(std::string(graph))) return twin_->execute(graph, ports, reporter);
  Packet request = {ports.measurements != nullptr ? "profile" : "execute", std::string(graph),
                    as_text(ports.inputs.size())};
  for (const std::vector<Port>* side : {&ports.inputs, &ports.outputs}) {
    for (const Port& port : *side) {
      request.emplace_back(port.name);
      request.emplace_back(reinterpret_cast<const char*>(port.bytes.data()), port.bytes.size());
    }
  }
  Progress progress(reporter, fmt::format("simulating {}", graph), 0);
  const double patience = patience_.contains(graph) ? patience_.find(graph)->second : kPatienceSeconds;
  const Packet reply = ask_qnn([&] { return child_->call(request, patience, progress); },
                               [&](const Error& error) { throw GraphFailure(error, graph, true); });
  for (size_t i = 0; i < ports.outputs.size(); ++i) {
    std::memcpy(ports.outputs[i].bytes.data(), reply.at(i).data(), ports.outputs[i].bytes.size());
  }
  for (size_t i = ports.outputs.size(); ports.measurements != nullptr && i + 1 < reply.size(); i += 2) {
    (*ports.measurements)[reply[i]] += from_text<int64_t>(reply[i + 1]);
  }
}

void IsolatedContext::save(const fs::path& path, Reporter& reporter) {
  Progress progress(reporter, fmt::format("saving {}", path.filename().string()), 0);
  ask_qnn([&] { return child_->call({"save", path.string()}, kPatienceSeconds, progress); });
}

std::string installed_version(const Target& target, Reporter& reporter) {
  ChildProcess child(kChildName, [&](const Packet& /*request*/) {
    load_system(target.qnn_folder);
    return Packet{Backend(target).version()};
  });
  Progress progress(reporter, "loading QNN", 0);
  return ask_qnn([&] { return child.call({}, kPatienceSeconds, progress); }).at(0);
}

}  // namespace hexlm::qnn
