#include "compiler/lower.hpp"

#include <set>

#include "base/error.hpp"
#include "compiler/lower_ops.hpp"
#include "compiler/rules.hpp"

namespace hexlm {
namespace {

/// For each layer and then the head, the context binary that holds it.
std::vector<int> assign_shards(const Graph& graph, int64_t shard_bytes) {
  std::vector<int> shards;
  int shard = 0;
  int64_t filled = 0;
  for (int layer = 0; layer <= graph.layers(); ++layer) {
    int64_t bytes = 0;
    for (auto [id, end] = graph.layer(layer); id < end; ++id) {
      for (const WeightId weight : weights_of(graph.nodes[id].op)) bytes += graph.weights[weight].data.data.size();
    }
    if (filled > 0 && filled + bytes > shard_bytes) {
      ++shard;
      filled = 0;
    }
    filled += bytes;
    shards.push_back(shard);
  }
  return shards;
}

class ProgramWriter {
 public:
  ProgramWriter(const Graph& graph, const LowerOptions& options)
      : graph_(graph), options_(options), shards_(assign_shards(graph, options.shard_bytes)) {}

  Lowered run() && {
    program().context = options_.context;
    program().binaries = shards_.back() + 1;
    declare_caches();
    add_schedule("prefill", options_.chunk);
    add_schedule("decode", 1);
    const GraphInterface interface(graph_, {1, 0});
    program().head = {TakeRow{buffer(interface.stream(graph_.layers() - 1)), buffer(interface.wanted_row())},
                      launch("head", graph_.layers(), graph_.layers() + 1, interface),
                      ReadLogits{buffer(interface.logits())}};
    return std::move(lowered_);
  }

 private:
  Program& program() { return lowered_.program; }

  /// The buffer of that name, made long enough.
  BufferId buffer(const ProgramBuffer& wanted) {
    std::vector<ProgramBuffer>& buffers = program().buffers;
    auto found = std::ranges::find(buffers, wanted.name, &ProgramBuffer::name);
    if (found == buffers.end()) found = buffers.insert(found, wanted);
    found->rows = std::max(found->rows, wanted.rows);
    return static_cast<BufferId>(found - buffers.begin());
  }

  void declare_caches() {
    const GraphInterface interface(graph_, {0, options_.context});
    for (const ValueId id : graph_.attention_nodes()) {
      CacheBuffers cache;
      for (int head = 0; head < graph_.nodes[id].as<Attention>()->kv_heads; ++head) {
        cache.keys.push_back(buffer(interface.cached(id, KvSide::Keys, head)));
        cache.values.push_back(buffer(interface.cached(id, KvSide::Values, head)));
      }
      program().caches.push_back(std::move(cache));
    }
  }

  Launch launch(const std::string& name, int first, int end, const GraphInterface& interface) {
    StaticGraph& lowered = lowered_.graphs.emplace_back(StaticGraph{name, shards_[first]});
    lower_layers(graph_, first, end, interface, lowered);
    Launch step{name, lowered.context};
    for (const StaticTensor& tensor : lowered.tensors) {
      if (tensor.role != Role::Input && tensor.role != Role::Output) continue;
      (tensor.role == Role::Input ? step.inputs : step.outputs)
          .push_back({buffer({tensor.name, tensor.rows, tensor.columns, tensor.encoding}), tensor.rows});
    }
    return step;
  }

  void write_tables(const GraphInterface& interface, std::vector<Step>& steps) {
    std::set<BufferId> written;
    for (const Node& node : graph_.nodes) {
      if (const auto* rope = node.as<Rope>()) {
        const WriteRope step{rope->spec, buffer(interface.cos(*rope)), buffer(interface.sin(*rope))};
        if (written.insert(step.cos).second) steps.emplace_back(step);
      } else if (const auto* attention = node.as<Attention>()) {
        const WriteMask step{attention->window, buffer(interface.mask(*attention))};
        if (written.insert(step.to).second) steps.emplace_back(step);
      }
    }
  }

  void add_schedule(std::string_view name, int rows) {
    Schedule schedule{rows, options_.context - rows};
    const GraphInterface interface(graph_, {schedule.rows, schedule.past});
    schedule.steps.emplace_back(WriteEmbeddings{buffer(interface.stream(-1))});
    write_tables(interface, schedule.steps);
    for (int first = 0, end = 0; first < graph_.layers(); first = end) {
      while (end < graph_.layers() && shards_[end] == shards_[first]) ++end;
      schedule.steps.emplace_back(launch(fmt::format("{}{}", name, shards_[first]), first, end, interface));
    }
    for (const ValueId id : graph_.attention_nodes()) {
      for (int head = 0; head < graph_.nodes[id].as<Attention>()->kv_heads; ++head) {
        for (const KvSide side : {KvSide::Keys, KvSide::Values}) {
          schedule.steps.emplace_back(
              AppendRows{buffer(interface.fresh(id, side, head)), buffer(interface.cached(id, side, head))});
        }
      }
    }
    program().schedules.push_back(std::move(schedule));
  }

  const Graph& graph_;
  LowerOptions options_;
  std::vector<int> shards_;
  Lowered lowered_;
};

}  // namespace

LowerOptions LowerOptions::settled(const Graph& graph) const {
  constexpr int kLeastContext = 8;
  constexpr int kLeastChunk = 2;
  constexpr int kMaskElements = kMaxMaskBytes / sizeof(uint16_t);
  LowerOptions result = *this;
  if (context == 0) result.context = std::min(kDefaultContext, graph.max_context);
  const int most_context = std::min(graph.max_context, kMaskElements / kLeastChunk);
  if (result.context < kLeastContext || result.context > most_context) {
    throw Error("a context of {} tokens was asked for, but this model's must be from {} to {}", result.context,
                kLeastContext, most_context);
  }
  const int most_chunk = std::min(result.context / 2, kMaskElements / result.context);
  if (chunk == 0) result.chunk = std::min(kDefaultChunk, most_chunk);
  if (result.chunk < kLeastChunk || result.chunk > most_chunk) {
    throw Error("a chunk of {} rows was asked for, but in a context of {} it must be from {} to {}", result.chunk,
                result.context, kLeastChunk, most_chunk)
        .with_hint("a chunk takes at most half the context, and its attention mask at most 1 MiB.");
  }
  return result;
}

void check_can_lower(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (node.as<Experts>() != nullptr) {
      throw Error("{} has routed experts, which hexlm runs only on the CPU", node.name)
          .with_hint("`hexlm quantize` writes a package for the CPU.");
    }
    const auto* linear = node.as<Linear>();
    if (linear != nullptr && graph.weights[linear->weight].format == WeightFormat::Float) {
      throw Error("{} is float, but the NPU takes int8 and LPBQ weights", graph.weights[linear->weight].name)
          .with_hint("quantize with a recipe that leaves no matrix in float.");
    }
  }
}

Lowered lower(const Graph& graph, const LowerOptions& options) {
  check_can_lower(graph);
  for (const Node& node : graph.nodes) {
    if (node.range.empty()) throw Error("{} has no calibrated range, which the NPU needs", node.name);
  }
  return ProgramWriter(graph, options.settled(graph)).run();
}

}  // namespace hexlm
