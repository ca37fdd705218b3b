#include "npu/runner.hpp"

#include <cstring>
#include <mutex>

#include "base/error.hpp"

namespace hexlm {
namespace {

class ProgramModel final : public Model {
 public:
  ProgramModel(std::string_view backend, Graph graph, Program program, Devices devices)
      : backend_(backend), graph_(std::move(graph)), program_(std::move(program)), devices_(std::move(devices)) {
    check_program(program_, graph_);
  }

  const Graph& graph() const override { return graph_; }
  std::string_view backend() const override { return backend_; }
  int max_context() const override { return program_.context; }
  std::unique_ptr<Sequence> start(int context) const override;

  const Program& program() const { return program_; }

  void launch(const Launch& step, const Ports& ports, Reporter& reporter) const {
    const std::lock_guard lock(one_launch_);
    devices_.at(step.context)->execute(step.graph, ports, reporter);
  }

 private:
  std::string backend_;
  Graph graph_;
  Program program_;
  Devices devices_;
  mutable std::mutex one_launch_;
};

/// A sequence's buffers.
class Memory {
 public:
  explicit Memory(const std::vector<ProgramBuffer>& buffers) : buffers_(buffers) {
    for (const ProgramBuffer& buffer : buffers) storage_.emplace_back(buffer.rows * buffer.row_bytes());
  }

  const ProgramBuffer& operator[](BufferId id) const { return buffers_[id]; }

  std::span<std::byte> rows(BufferId id, int first, int count) const {
    return storage_[id].span().subspan(first * buffers_[id].row_bytes(), count * buffers_[id].row_bytes());
  }
  void write(BufferId id, int row, std::span<const float> values) const {
    buffers_[id].encoding.encode(values, rows(id, row, 1).data());
  }
  void read(BufferId id, int row, std::span<float> values) const {
    buffers_[id].encoding.decode(rows(id, row, 1).data(), values);
  }

 private:
  const std::vector<ProgramBuffer>& buffers_;
  std::vector<Buffer> storage_;
};

/// Does the steps for one chunk. Rows past the chunk's end repeat its last row, and so stay in the calibrated ranges.
struct StepRunner {
  const ProgramModel& model;
  const Memory& memory;
  const Schedule& schedule;
  const Chunk& chunk;
  Reporter& reporter;
  int wanted_row = 0;
  std::span<float> logits;

  int source_of(int row) const { return std::min(row, chunk.rows() - 1); }

  void operator()(const WriteEmbeddings& step) const {
    const Weight& table = model.graph().weights[model.graph().embedding_table()];
    std::vector<float> values(table.columns);
    for (int row = 0; row < schedule.rows; ++row) {
      if (!chunk.embeddings.empty()) {
        std::ranges::copy(chunk.embeddings.subspan(source_of(row) * values.size(), values.size()), values.begin());
      } else if (row < chunk.rows()) {
        table.read_row(chunk.tokens[row], values);
      }
      memory.write(step.to, row, values);
    }
  }

  void operator()(const WriteRope& step) const {
    const RopeSpec& spec = model.graph().ropes[step.spec];
    const int pairs = spec.pairs();
    std::vector<float> cos(memory[step.cos].columns, 1);
    std::vector<float> sin(cos.size(), 0);
    for (int row = 0; row < schedule.rows; ++row) {
      spec.angles(chunk.positions[source_of(row)], chunk.final_length, cos, std::span(sin).subspan(pairs));
      for (int pair = 0; pair < pairs; ++pair) {
        cos[pairs + pair] = cos[pair];
        sin[pair] = -sin[pairs + pair];
      }
      memory.write(step.cos, row, cos);
      memory.write(step.sin, row, sin);
    }
  }

  void operator()(const WriteMask& step) const {
    std::vector<float> mask(schedule.past + schedule.rows);
    for (int row = 0; row < schedule.rows; ++row) {
      std::ranges::fill(mask, memory[step.to].encoding.range().low);
      const int last = chunk.past + source_of(row);
      for (int seen = step.window == 0 ? 0 : std::max(0, last + 1 - step.window); seen <= last; ++seen) {
        mask[seen < chunk.past ? seen : seen - chunk.past + schedule.past] = 0;
      }
      memory.write(step.to, row, mask);
    }
  }

  void operator()(const Launch& step) const {
    const auto bind = [&](const std::vector<Binding>& bindings) {
      std::vector<Port> ports;
      ports.reserve(bindings.size());
      for (const auto& [buffer, rows] : bindings) ports.push_back({memory[buffer].name, memory.rows(buffer, 0, rows)});
      return ports;
    };
    model.launch(step, {bind(step.inputs), bind(step.outputs)}, reporter);
  }

  void operator()(const AppendRows& step) const {
    std::ranges::copy(memory.rows(step.from, 0, chunk.rows()), memory.rows(step.to, chunk.past, chunk.rows()).begin());
  }

  void operator()(const TakeRow& step) const {
    std::ranges::copy(memory.rows(step.from, wanted_row, 1), memory.rows(step.to, 0, 1).begin());
  }

  void operator()(const ReadLogits& step) const { memory.read(step.from, 0, logits); }
};

class ProgramSequence final : public Sequence {
 public:
  ProgramSequence(const ProgramModel& model, int context)
      : Sequence(model.graph(), context), model_(model), program_(model.program()), memory_(program_.buffers) {}

 private:
  int chunk_rows(int past, int waiting) const override {
    return std::min(waiting, program_.schedule_for(past, waiting).rows);
  }

  void run(const Chunk& chunk, std::span<float> logits, Reporter& reporter) override {
    StepRunner runner{model_, memory_, program_.schedule_for(chunk.past, chunk.rows()), chunk, reporter};
    for (const Step& step : runner.schedule.steps) std::visit(runner, step);
    const size_t vocabulary = model_.graph().vocabulary();
    for (int wanted = 0; wanted < chunk.logit_rows; ++wanted) {
      runner.wanted_row = chunk.rows() - chunk.logit_rows + wanted;
      runner.logits = logits.subspan(wanted * vocabulary, vocabulary);
      for (const Step& step : program_.head) std::visit(runner, step);
    }
  }

  KvRows read_cache(int cache, int rows) const override {
    const auto gather = [&](const std::vector<BufferId>& heads) {
      const int width = memory_[heads[0]].columns;
      Matrix all(rows, width * static_cast<int>(heads.size()));
      for (int row = 0; row < rows; ++row) {
        for (size_t head = 0; head < heads.size(); ++head) {
          memory_.read(heads[head], row, all.row(row).subspan(head * width, width));
        }
      }
      return all;
    };
    return {gather(program_.caches[cache].keys), gather(program_.caches[cache].values)};
  }

  void write_cache(int cache, const KvRows& rows) override {
    const auto scatter = [&](const Matrix& all, const std::vector<BufferId>& heads) {
      const int width = memory_[heads[0]].columns;
      for (int row = 0; row < all.rows; ++row) {
        for (size_t head = 0; head < heads.size(); ++head) {
          memory_.write(heads[head], row, all.row(row).subspan(head * width, width));
        }
      }
    };
    scatter(rows.keys, program_.caches[cache].keys);
    scatter(rows.values, program_.caches[cache].values);
  }

  const ProgramModel& model_;
  const Program& program_;
  Memory memory_;
};

std::unique_ptr<Sequence> ProgramModel::start(int context) const {
  if (context > program_.context) {
    throw Error("a context of {} tokens was asked for, but this build was compiled for {}", context, program_.context)
        .with_hint("compile again with --context {}.", context);
  }
  return std::make_unique<ProgramSequence>(*this, context);
}

}  // namespace

std::unique_ptr<Model> make_program_model(std::string_view backend, Graph graph, Program program, Devices devices) {
  return std::make_unique<ProgramModel>(backend, std::move(graph), std::move(program), std::move(devices));
}

}  // namespace hexlm
