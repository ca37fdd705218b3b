#include "cpu/executor.hpp"

#include <algorithm>

#include "backend/logits.hpp"
#include "base/error.hpp"

namespace hexlm::cpu {
namespace {

class CpuSequence final : public Sequence {
 public:
  CpuSequence(const Setup& setup, int context)
      : Sequence(setup.graph, context),
        machine_(setup.machine),
        storage_(setup.cache_storage),
        executor_(setup, context, 1) {}

  Matrix read_state(StateId state, int first, int rows) const override {
    return std::visit([&](const auto& memory) { return memory.read(first, rows); }, executor_.state(state));
  }

  void write_state(StateId state, int first, const Matrix& rows) override {
    std::visit([&](auto& memory) { memory.write(machine_, first, rows); }, executor_.state(state));
  }

 private:
  Bytes pack_state(StateId state, int first, int rows) const override {
    const auto* cache = std::get_if<KvCache>(&executor_.state(state));
    return cache != nullptr ? cache->pack(first, rows) : Sequence::pack_state(state, first, rows);
  }

  void unpack_state(StateId state, int first, int rows, const Bytes& packed) override {
    auto* cache = std::get_if<KvCache>(&executor_.state(state));
    return cache != nullptr ? cache->unpack(first, rows, packed) : Sequence::unpack_state(state, first, rows, packed);
  }

  /// Whatever changes a segment's layout must change this.
  std::string state_format() const override {
    return fmt::format("cpu {} {} {} {} {}", static_cast<int>(storage_), kSegmentRows, kKeyTile, kByteRun, kWidthStep);
  }

  /// Even chunks, as a short last one would read all the weights for a few rows.
  int chunk_rows(int /*past*/, int waiting) const override {
    constexpr int kWholeTiles = 8;  // rows that fill the register tiles of most kernels
    const int even = ceil_div(waiting, ceil_div(waiting, executor_.most_rows()));
    return std::min({round_up(even, kWholeTiles), waiting, executor_.most_rows()});
  }

  int capacity(StateId state) const override {
    return std::visit([](const auto& memory) { return memory.capacity(); }, executor_.state(state));
  }

  void run(const Chunk& chunk, Reporter& reporter) override { executor_.run(chunk, reporter); }

  const Machine& machine_;
  Storage storage_;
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

}  // namespace

std::unique_ptr<Model> make_model(Graph graph, const Machine& machine, const CpuOptions& options) {
  return std::make_unique<CpuModel>(make_setup(std::move(graph), machine, options));
}

}  // namespace hexlm::cpu

std::unique_ptr<hexlm::Model> hexlm::make_cpu_model(Graph graph, ThreadPool& pool, const CpuOptions& options) {
  return cpu::make_model(std::move(graph), {cpu::default_kernels(), pool}, options);
}

void hexlm::run_in_lockstep(Graph graph, ThreadPool& pool, Tokens first_tokens, int rows, const NextTokens& next) {
  const int count = static_cast<int>(first_tokens.size());
  const cpu::Setup setup = cpu::make_setup(std::move(graph), {cpu::default_kernels(), pool}, {});
  cpu::Executor executor(setup, rows, count);
  std::vector<Matrix> outputs;
  for (const Output& output : setup.graph.outputs) outputs.emplace_back(count, setup.graph.nodes[output.value].width);
  Chunk chunk{{.tokens = std::move(first_tokens), .other_rows = rows - count}, /*past=*/0, /*output_rows=*/count};
  for (Matrix& output : outputs) chunk.outputs.emplace_back(output.values);
  for (; chunk.past < rows; ++chunk.past) {
    for (const Token token : chunk.tokens) setup.graph.check_token(token);
    chunk.positions.assign(count, {chunk.past, chunk.past, chunk.past});
    executor.run(chunk, Reporter::silent());
    cap_logits(outputs.front().values, setup.graph.outputs.front().cap);
    next(outputs.front(), chunk.tokens);
  }
}
