#include "compiler/plan.hpp"
#include <functional>
#include <map>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "compiler/limits.hpp"

namespace hexlm {
namespace {

void check_can_lower(const Graph& graph) {
  for (ValueId id = 1; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    if (node.is<Experts>() && (graph.layer(node.layer).end != id + 2 || !graph.nodes[id + 1].is<Add>())) {
      throw Error("{} has routed experts, which go to the NPU only if adding them is their layer's last step",
                  node.name);
    }
    for (const WeightId weight : node.runs_on_host() ? std::vector<WeightId>() : weights_of(node.op)) {
      if (graph.weights[weight].rows == 1 || graph.weights[weight].format != WeightFormat::Float) continue;
      throw Error("{} is float, but the NPU takes int8 and LPBQ weights", graph.weights[weight].name)
          .with_hint("quantize with a recipe that leaves no matrix in float.");
    }
  }
}

std::vector<NodeSpan> spans_in(const Graph& graph, const Shard& shard) {
  const ValueId end = graph.layer(std::min(shard.end, graph.layers())).first;
  std::vector<NodeSpan> spans;
  for (ValueId first = graph.layer(shard.first).first, id = first; first < end; ++id) {
    if (id < end && !graph.nodes[id].is<Experts>() && !graph.nodes[id].is<DeltaRule>()) continue;
    spans.push_back({first, id});
    first = id + (id < end && graph.nodes[id].is<Experts>() ? 2 : 1);  // the host adds the experts too
    id = first - 1;
  }
  return spans;
}

/// At most, even if some prefill graphs are yet to get half their rows.
int graphs_of(const Graph& graph, const Layout& layout, NodeSpan nodes) {
  if (attends_in(graph, nodes)) return static_cast<int>(layout.shapes.size());
  std::map<int, int> by_rows;
  for (const ChunkShape& shape : layout.shapes)
    by_rows[shape.rows] = std::min(by_rows[shape.rows] + 1, layout.is_prefill(shape) ? 2 : 1);
  int count = 0;
  for (const auto& entry : by_rows) count += entry.second;
  return count;
}

class Planner {
 public:
  Planner(const Graph& graph, const LayoutOptions& options, double int8_budget)
      : graph_(graph),
        options_(options),
        int8_budget_(int8_budget),
        plan_{default_layout(graph, options), options.share_weights} {}

  Plan run() && {
    std::vector<ChunkShape>& shapes = plan_.layout.shapes;
    std::vector<std::string> left_out;
    for (std::optional<Error> refusal = cut_into_shards(); refusal; refusal = cut_into_shards()) {
      const auto spare = std::find_if(shapes.rbegin(), shapes.rend(), [&](const ChunkShape& shape) {
        return !is_required(plan_.layout, shape, options_);
      });
      if (spare == shapes.rend()) throw Error(*refusal);
      left_out.insert(left_out.begin(), fmt::format("{} at {}", plan_.layout.kind_of(spare->rows), spare->length()));
      shapes.erase(std::next(spare).base());
    }
    if (!left_out.empty()) {
      plan_.notes.push_back("the device's limits leave no room for these graphs, which would only save time: " +
                            format_list(left_out));
    }
    if (const auto over = std::ranges::find_if_not(plan_.shards, [&](const Shard& shard) { return fits(shard); });
        over != plan_.shards.end()) {
      plan_.notes.push_back(fmt::format(
          "{} cannot be split, and passes --shard-bytes or --compiler-memory: it takes {}, and {} to compile",
          name_of_layer(over->first), format_bytes(over->bytes), format_bytes(over->compiler_bytes)));
    }
    return std::move(plan_);
  }

 private:
  struct Load {
    Shard shard;
    int loader_megabytes = 0;
  };

  std::string name_of_layer(int layer) const {
    return layer == graph_.layers() ? "the head" : fmt::format("layer {}", layer);
  }

  Load measure(int first, int end) const {
    Load load{{first, end}};
    const auto add_graphs = [&](int count, int vtcm_megabytes) {
      load.shard.graphs += count;
      load.loader_megabytes += count * loader_megabytes(vtcm_megabytes);
      load.shard.loader_bytes +=
          int64_t{count} * loader_megabytes(vtcm_megabytes == 0 ? options_.vtcm_megabytes : vtcm_megabytes) << 20;
    };
    for (const NodeSpan& nodes : spans_in(graph_, load.shard)) add_graphs(graphs_of(graph_, plan_.layout, nodes), 0);
    if (end > graph_.layers()) add_graphs(static_cast<int>(plan_.layout.head_rows().size()), 0);
    for (int layer = first; layer < end; ++layer) {
      if (const auto experts = experts_in(graph_, layer)) {
        add_graphs(graph_.nodes[graph_.nodes[*experts].inputs[1]].width, Plan::kExpertVtcmMegabytes);
      }
      load.shard.bytes += sizes_[layer].binary;
      load.shard.compiler_bytes += sizes_[layer].compiler;
      load.shard.buffer_bytes += sizes_[layer].buffers;
    }
    load.shard.bytes += load.shard.graphs * kBytesOfAnyGraph;
    return load;
  }

  bool has_too_many_graphs(const Shard& shard) const {
    return plan_.share_weights && shard.graphs > kMaxGraphsSharingWeights;
  }

  /// Without sharing, each graph has its own copy of the weights, and the context's limit is the nearer one.
  int64_t most_bytes() const { return plan_.share_weights ? kMaxGraphBytes : kMaxBinaryBytes; }

  bool fits(const Shard& shard) const {
    return shard.bytes <= std::min(options_.shard_bytes, most_bytes()) && shard.compiler_bytes <= compiler_bytes_ &&
           shard.footprint() <= kMaxContextFootprint && !has_too_many_graphs(shard);
  }

  /// Each binary costs the phone a launch a token, but several are compiled at once. So the compiler gets more than
  /// its usual memory only as long as that saves binaries, of which there are more than a few.
  std::optional<Error> cut_into_shards() {
    constexpr size_t kFewBinaries = 4;
    constexpr int64_t kUsualBytes = 8'000'000'000;
    constexpr int64_t kStepBytes = 250'000'000;
    sizes_.clear();
    for (int layer = 0; layer <= graph_.layers(); ++layer)
      sizes_.push_back(predict_sizes(graph_, layer, plan_, int8_budget_));
    if (options_.compiler_bytes > 0) return cut_for(options_.compiler_bytes);

    const auto most = static_cast<int64_t>(kCompilersShareOfMemory * static_cast<double>(options_.host_bytes));
    if (std::optional<Error> refusal = cut_for(most)) return refusal;
    const size_t wanted = std::max(plan_.shards.size(), kFewBinaries);
    for (int64_t bytes = kUsualBytes; bytes < most; bytes += kStepBytes) {
      if (!cut_for(bytes) && plan_.shards.size() <= wanted) return std::nullopt;
    }
    return cut_for(most);
  }

  /// Returns what speaks against the result.
  std::optional<Error> cut_for(int64_t compiler_bytes) {
    compiler_bytes_ = compiler_bytes;
    plan_.shards.clear();
    plan_.loader_megabytes = 0;
    int graphs = 0;
    for (int first = 0, end = 1; first <= graph_.layers(); first = end++) {
      while (end <= graph_.layers() && fits(measure(first, end + 1).shard)) ++end;
      const auto [shard, megabytes] = measure(first, end);
      const std::string name = name_of_layer(first);
      if (shard.bytes > most_bytes()) {
        return Error("{} alone would take {} in a context binary, but the limit is {}", name, format_bytes(shard.bytes),
                     format_bytes(most_bytes()))
            .with_hint("give its matrices 4 bits with --recipe, or take a smaller model.");
      }
      if (shard.footprint() > kDomainBytes) {
        return Error(
                   "{} alone would take {} of the NPU's addresses, {} of that for buffers, but a protection domain has "
                   "{}",
                   name, format_bytes(shard.footprint()), format_bytes(shard.buffer_bytes), format_bytes(kDomainBytes))
            .with_hint("lower --context, or take a smaller model.");
      }
      if (has_too_many_graphs(shard)) {
        return Error("{} alone has {} graphs, but at most {} can share weights", name, shard.graphs,
                     kMaxGraphsSharingWeights)
            .with_hint("add --no-weight-sharing, or run the model on the CPU: `hexlm quantize` writes its package.");
      }
      plan_.shards.push_back(shard);
      plan_.loader_megabytes += megabytes;
      graphs += shard.graphs;
    }
    if (plan_.loader_megabytes <= kMaxLoaderMegabytes) return std::nullopt;
    return Error("the build would have {} graphs, for which the phone's loader sets aside {} MiB, but it has only {}",
                 graphs, plan_.loader_megabytes, kMaxLoaderMegabytes)
        .with_hint("{}", plan_.layout.shapes.size() > 2 ? "ask for fewer graphs with --shorter-contexts and --draft."
                         : experts_in(graph_, graph_.layers() - 1)
                             ? "each expert is a graph. Run the model on the CPU: `hexlm quantize` writes its package."
                             : "raise --shard-bytes and --compiler-memory.");
  }

  const Graph& graph_;
  const LayoutOptions& options_;
  double int8_budget_;
  Plan plan_;
  int64_t compiler_bytes_ = 0;
  std::vector<LayerSizes> sizes_;
};

}  // namespace

std::optional<ValueId> experts_in(const Graph& graph, int layer) {
  for (auto [id, end] = graph.layer(layer); id < end; ++id) {
    if (graph.nodes[id].is<Experts>()) return id;
  }
  return std::nullopt;
}

std::vector<GraphSpan> graph_spans(const Graph& graph, const Plan& plan) {
  std::vector<GraphSpan> spans;
  for (int binary = 0; binary < std::ssize(plan.shards); ++binary) {
    for (const NodeSpan& nodes : spans_in(graph, plan.shards[binary])) spans.push_back({nodes, binary});
  }
  return spans;
}

bool attends_in(const Graph& graph, NodeSpan nodes) {
  return std::any_of(&graph.nodes[nodes.first], &graph.nodes[nodes.end], std::mem_fn(&Node::is<Attention>));
}

ChunkShape serving_shape(const Graph& graph, const Layout& layout, NodeSpan nodes, const ChunkShape& shape) {
  return attends_in(graph, nodes) ? shape : *std::ranges::find(layout.shapes, shape.rows, &ChunkShape::rows);
}

Plan make_plan(const Graph& graph, const LayoutOptions& options, double int8_budget) {
  check_can_lower(graph);
  return Planner(graph, options, int8_budget).run();
}

}  // namespace hexlm
