#include "cpu/executor.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "cpu/attention.hpp"
#include "cpu/blocks.hpp"
#include "cpu/experts.hpp"
#include "cpu/plan.hpp"
#include "cpu/row_ops.hpp"

namespace hexlm::cpu {
namespace {

/// What a model's sequences share.
struct Setup {
  Graph graph;
  Machine machine;
  Plan plan;
  Storage cache_storage;
  int chunk;
  bool pages_out;
  CpuProfile* profile;
};

/// Runs the plan. With one voice a chunk's rows follow one another; with several, each row is of another voice.
class Executor {
 public:
  Executor(const Setup& setup, int context, int voices)
      : setup_(setup),
        nodes_(setup.graph.nodes),
        voices_(voices),
        most_rows_(voices > 1               ? voices
                   : setup.graph.is_tower() ? context
                                            : std::min(setup.chunk, context)),
        arena_(setup.plan.row_bytes * most_rows_),
        row_ops_(setup.machine, setup.graph, most_rows_),
        attender_(setup.machine),
        mixer_(setup.machine, setup.graph) {
    for (const Node& node : nodes_) {
      if (const auto* attention = node.as<Attention>()) {
        // A tower's layers keep nothing, so they take turns with one cache.
        const bool can_share = !attention->causal && !caches_.empty() && caches_.back().suits(*attention);
        for (int voice = 0; voice < voices && !can_share; ++voice)
          caches_.emplace_back(*attention, context, setup.cache_storage);
        first_caches_.push_back(caches_.size() - voices);
        attender_.reserve(*attention, context);
      }
      if (const auto* mixture = node.as<Experts>()) mixer_.reserve(*mixture, most_rows_);
    }
    for (const Stage& stage : setup.plan.stages) projections_.reserve(stage.steps.size());
  }

  int most_rows() const { return most_rows_; }
  KvCache& cache(int index) { return caches_[index]; }
  const KvCache& cache(int index) const { return caches_[index]; }

  void run(const Chunk& chunk, std::span<float> logits, Reporter& reporter) {
    all_ = {0, chunk.rows()};
    wanted_ = {chunk.rows() - chunk.logit_rows, chunk.rows()};
    logits_ = logits.data();
    row_ops_.set_tokens(chunk.tokens, chunk.embeddings);
    row_ops_.set_positions(chunk.positions, chunk.final_length);
    auto first_cache = first_caches_.begin();
    for (const Stage& stage : setup_.plan.stages) {
      const ValueId id = stage.steps.front().value;
      switch (stage.kind) {
        case Stage::Kind::Rows: measure(&CpuProfile::elementwise, [&] { return run_rows(stage); }); break;
        case Stage::Kind::Experts: measure(&CpuProfile::experts, [&] { return run_experts(id); }); break;
        case Stage::Kind::Merge: measure(&CpuProfile::elementwise, [&] { return run_merge(id); }); break;
        case Stage::Kind::Linears:
          if (rows_for(id).size() == 0) break;
          measure(nodes_[id].layer == setup_.graph.layers() ? &CpuProfile::head : &CpuProfile::linear,
                  [&] { return run_linears(stage); });
          break;
        case Stage::Kind::Attention:
          if (chunk.rows() > 1) reporter.check_cancelled();
          measure(&CpuProfile::attention, [&] { return run_attention(id, &caches_[*first_cache++], chunk); });
          break;
      }
      if (setup_.pages_out) setup_.graph.page_out(nodes_[id].layer);
    }
  }

 private:
  template <class Action>
  void measure(CpuProfile::Entry CpuProfile::*kind, const Action& action) {
    if (setup_.profile == nullptr) {
      action();
      return;
    }
    const Stopwatch watch;
    const Work work = action();
    CpuProfile::Entry& entry = setup_.profile->*kind;
    entry.calls += 1;
    entry.seconds += watch.seconds();
    entry.bytes += work.bytes;
    entry.multiply_adds += work.multiply_adds;
    entry.in_floats += work.in_floats;
  }

  Work run_rows(const Stage& stage) {
    const bool any_for_all = std::ranges::any_of(stage.steps, [&](auto step) { return plan_of(step.value).all_rows; });
    for_each_row(setup_.machine.pool, any_for_all ? all_ : wanted_, [&](int row) {
      const Interval one = {row, row + 1};
      for (const auto [id, quantizes] : stage.steps) {
        if (row < rows_for(id).first) continue;
        const Node& node = nodes_[id];
        if (quantizes) {
          setup_.machine.kernels.integers.quantize(floats(id, one).data, node.width, groups(id, row));
          continue;
        }
        RowOps::Inputs inputs = {};
        for (size_t i = 0; i < node.inputs.size(); ++i) inputs[i] = floats(node.inputs[i], one).data;
        row_ops_.compute(node, row, inputs, floats(id, one).data);
      }
    });
    return {};
  }

  Work run_linears(const Stage& stage) {
    const ValueId first = stage.steps.front().value;
    const Interval rows = rows_for(first);
    projections_.clear();
    for (const Stage::Step& step : stage.steps) {
      const auto& op = std::get<Linear>(nodes_[step.value].op);
      projections_.push_back(
          {&setup_.graph.weights[op.weight], vector_of(setup_.graph, op.bias), floats(step.value, rows)});
    }
    return project(setup_.machine, activations(nodes_[first].inputs[0], rows), projections_);
  }

  Work run_merge(ValueId id) {
    const Rows<float> patches = floats(nodes_[id].inputs[0], all_);
    const Rows<float> out = floats(id, wanted_);
    const int merged = out.columns / patches.columns;
    for (int row = 0; row < patches.rows; ++row)
      std::copy_n(patches.row(row), patches.columns, out.row(row / merged) + row % merged * patches.columns);
    return {};
  }

  Work run_attention(ValueId id, KvCache* caches, const Chunk& chunk) {
    const int past = chunk.past;
    const Node& node = nodes_[id];
    Work work;
    for (int voice = 0; voice < voices_; ++voice) {
      const Interval own = voices_ > 1 ? Interval{voice, voice + 1} : all_;
      const Interval rows = voices_ > 1 ? own : rows_for(id);
      caches[voice].write(setup_.machine, past, floats(node.inputs[1], own).read_only(),
                          floats(node.inputs[2], own).read_only());
      work += attender_.run(std::get<Attention>(node.op), caches[voice], past + rows.first - own.first,
                            floats(node.inputs[0], rows).read_only(), floats(id, rows), chunk.positions);
    }
    return work;
  }

  Work run_experts(ValueId id) {
    const Node& node = nodes_[id];
    const Interval rows = rows_for(id);
    return mixer_.run(std::get<Experts>(node.op), activations(node.inputs[0], rows),
                      floats(node.inputs[1], rows).read_only(), floats(id, rows));
  }

  const ValuePlan& plan_of(ValueId id) const { return setup_.plan.values[id]; }
  Interval rows_for(ValueId id) const { return plan_of(id).all_rows ? all_ : wanted_; }

  template <class T>
  T* place(size_t start) const {
    return reinterpret_cast<T*>(arena_.data() + start * most_rows_);
  }

  Rows<float> floats(ValueId id, Interval rows) const {
    const int width = nodes_[id].width;
    if (id + 1 == setup_.graph.size()) {
      const size_t stride = width;
      return {logits_ + (rows.first - wanted_.first) * stride, rows.size(), width, stride};
    }
    return {place<float>(plan_of(id).floats) + rows.first * stride_for(width), rows.size(), width, stride_for(width)};
  }

  InputGroup* groups(ValueId id, size_t row) const {
    return place<InputGroup>(plan_of(id).groups) + row * groups_in(nodes_[id].width);
  }

  Activations activations(ValueId id, Interval rows) const {
    return {floats(id, rows).read_only(), plan_of(id).quantized ? groups(id, rows.first) : nullptr};
  }

  const Setup& setup_;
  const std::vector<Node>& nodes_;
  int voices_;
  int most_rows_;
  Buffer arena_;
  std::vector<KvCache> caches_;
  std::vector<size_t> first_caches_;  // of each attention node
  RowOps row_ops_;
  Attender attender_;
  ExpertMixer mixer_;
  std::vector<Projection> projections_;

  // Of the chunk that is running.
  Interval all_;
  Interval wanted_;
  float* logits_ = nullptr;
};

class CpuSequence final : public Sequence {
 public:
  CpuSequence(const Setup& setup, int context)
      : Sequence(setup.graph, context), machine_(setup.machine), executor_(setup, context, 1) {}

 private:
  /// Even chunks, as a short last one would read all the weights for a few rows.
  int chunk_rows(int /*past*/, int waiting) const override {
    constexpr int kWholeTiles = 8;  // rows that fill the register tiles of most kernels
    const int even = ceil_div(waiting, ceil_div(waiting, executor_.most_rows()));
    return std::min({round_up(even, kWholeTiles), waiting, executor_.most_rows()});
  }

  KvRows read_cache(int cache, int first, int rows) const override { return executor_.cache(cache).read(first, rows); }

  void write_cache(int cache, int first, const KvRows& rows) override {
    executor_.cache(cache).write(machine_, first, rows_of(rows.keys), rows_of(rows.values));
  }

  void run(const Chunk& chunk, std::span<float> logits, Reporter& reporter) override {
    executor_.run(chunk, logits, reporter);
  }

  const Machine& machine_;
  Executor executor_;
};

class CpuModel final : public Model {
 public:
  explicit CpuModel(Setup setup) : setup_(std::move(setup)) {}

  const Graph& graph() const override { return setup_.graph; }
  std::string_view backend() const override { return "cpu"; }

  std::unique_ptr<Sequence> start(int context) const override {
    if (context < 1) throw Error("a context of {} tokens has no room for any", context);
    return std::make_unique<CpuSequence>(setup_, context);
  }

 private:
  Setup setup_;
};

Setup make_setup(Graph graph, const Machine& machine, const CpuOptions& options) {
  graph.check_structure();
  for (const Node& node : graph.nodes) {
    for (const WeightId id : weights_of(node.op)) check_weight_data(graph.weights[id]);
  }
  if (options.chunk < 0) throw Error("a chunk cannot have {} rows", options.chunk);
  if (options.kv_bits != 8 && options.kv_bits != 16)
    throw Error("a KV cache has 8 or 16 bits, not {}", options.kv_bits);
  const bool quantize = !options.float_activations && std::ranges::any_of(graph.weights, is_quantized);
  Plan plan = make_plan(graph, quantize);
  return {.graph = std::move(graph),
          .machine = machine,
          .plan = std::move(plan),
          .cache_storage = options.kv_bits == 8 ? Storage::I8
                           : quantize           ? Storage::F16
                                                : Storage::F32,
          .chunk = options.chunk > 0 ? options.chunk : kBlockRows,
          .pages_out = options.pages_out,
          .profile = options.profile};
}

}  // namespace

std::unique_ptr<Model> make_model(Graph graph, const Machine& machine, const CpuOptions& options) {
  return std::make_unique<CpuModel>(make_setup(std::move(graph), machine, options));
}

}  // namespace hexlm::cpu

std::unique_ptr<hexlm::Model> hexlm::make_cpu_model(Graph graph, ThreadPool& pool, const CpuOptions& options) {
  return cpu::make_model(std::move(graph), {cpu::default_kernels(), pool}, options);
}

void hexlm::run_in_lockstep(Graph graph, ThreadPool& pool, Tokens first_tokens, int rows, const NextTokens& next) {
  const int voices = static_cast<int>(first_tokens.size());
  const cpu::Setup setup = cpu::make_setup(std::move(graph), {cpu::default_kernels(), pool}, {});
  cpu::Executor executor(setup, rows, voices);
  Matrix logits(voices, setup.graph.vocabulary());
  Tokens tokens = std::move(first_tokens);
  for (int row = 0; row < rows; ++row) {
    for (const Token token : tokens) setup.graph.check_token(token);
    const std::vector<Position> positions(voices, {row, row, row});
    executor.run({{.tokens = tokens, .logit_rows = voices, .positions = positions}, row, rows}, logits.values,
                 Reporter::silent());
    next(logits, tokens);
  }
}
