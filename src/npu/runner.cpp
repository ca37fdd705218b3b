#include "npu/runner.hpp"

#include <mutex>

#include "base/error.hpp"
#include "graph/routing.hpp"
#include "npu/memory.hpp"

namespace hexlm {
namespace {

class ProgramModel final : public Model {
 public:
  ProgramModel(std::string_view backend, Graph graph, Program program, std::shared_ptr<Device> device,
               NpuProfile* profile)
      : backend_(backend),
        graph_(std::move(graph)),
        program_(std::move(program)),
        device_(std::move(device)),
        profile_(profile) {
    check_program(program_, graph_);
  }

  const Graph& graph() const override { return graph_; }
  std::string_view backend() const override { return backend_; }
  int max_context() const override { return program_.context; }
  std::unique_ptr<Sequence> start(int context) const override;

  const Program& program() const { return program_; }
  Device& device() const { return *device_; }

  void launch(std::string_view graph, Ports ports, Reporter& reporter) const {
    const std::lock_guard lock(one_launch_);
    if (profile_ != nullptr) {
      ports.measurements = &(*profile_)[std::string(graph.substr(0, graph.find('_')))];
      ++(*ports.measurements)["launches"];
    }
    device_->execute(graph, ports, reporter);
  }

 private:
  std::string backend_;
  Graph graph_;
  Program program_;
  std::shared_ptr<Device> device_;
  NpuProfile* profile_;
  mutable std::mutex one_launch_;
};

/// Does the steps for one chunk. Rows past the chunk's end repeat its last row, and so stay in the calibrated ranges.
struct StepRunner {
  const ProgramModel& model;
  const ProgramMemory& memory;
  const Schedule& schedule;
  const Chunk& chunk;
  Reporter& reporter;
  int first_wanted = 0;  // these two for a head
  std::span<float> logits;

  int source_of(int row) const { return std::min(row, chunk.rows() - 1); }

  void operator()(const WriteEmbeddings& step) const {
    const Graph& graph = model.graph();
    std::vector<float> values(graph.hidden_size());
    for (int row = 0; row < schedule.rows; ++row) {
      if (!chunk.embeddings.empty()) {
        std::ranges::copy(chunk.embeddings.subspan(source_of(row) * values.size(), values.size()), values.begin());
      } else if (row < chunk.rows()) {
        graph.weights[graph.embedding_table()].read_row(chunk.tokens[row], values);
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

  /// Within windows, a row of padding sees only itself.
  void operator()(const WritePatchMask& step) const {
    const ProgramBuffer& buffer = memory[step.to];
    std::vector<float> mask(buffer.columns);
    for (int index = 0; index < buffer.rows; ++index) {
      const int row = step.first_row + index;
      const RowSpan seen = row < chunk.rows()
                               ? rows_seen({.window = step.window, .causal = false}, row, chunk.positions)
                               : RowSpan{row, row + 1};
      for (int key = step.first_key; key < step.first_key + buffer.columns; ++key)
        mask[key - step.first_key] = key >= seen.first && key < seen.end ? 0 : buffer.encoding.range().low;
      memory.write(step.to, index, mask);
    }
  }

  void operator()(const Launch& step) const {
    const auto bind = [&](const std::vector<Binding>& bindings) {
      std::vector<Port> ports;
      ports.reserve(bindings.size());
      for (const Binding& binding : bindings) ports.push_back(memory.port(binding));
      return ports;
    };
    model.launch(step.graph, {bind(step.inputs), bind(step.outputs)}, reporter);
  }

  void operator()(const MixExperts& step) const {
    const Experts& op = *model.graph().nodes[step.node].as<Experts>();
    std::vector<std::vector<Member>> members(op.experts.size());
    std::vector<float> scores(op.experts.size());
    std::vector<Route> routes(op.chosen);
    Matrix sums(chunk.rows(), memory[step.to].columns);
    for (int row = 0; row < chunk.rows(); ++row) {
      memory.read(step.onto, row, sums.row(row));
      memory.read(step.logits, row, scores);
      route(op, scores, routes);
      for (const Route& chosen : routes) members[chosen.expert].push_back({row, chosen.weight});
    }
    for (size_t expert = 0; expert < members.size(); ++expert) {
      const size_t room = step.experts[expert].inputs[0].rows;
      for (std::span left = members[expert]; !left.empty(); left = left.subspan(std::min(room, left.size()))) {
        add_expert(step.experts[expert], step.x, left.first(std::min(room, left.size())), sums);
      }
    }
    for (int row = 0; row < schedule.rows; ++row) memory.write(step.to, row, sums.row(source_of(row)));
  }

  void operator()(const AppendRows& step) const { memory.copy(step.from, 0, step.to, chunk.past, chunk.rows()); }

  void operator()(const TakeRows& step) const {
    const int merged = model.graph().merged_rows();
    for (int row = 0; row < schedule.rows; ++row) {
      const int first = std::min(first_wanted + row * merged, chunk.rows() - merged);
      std::ranges::copy(memory.rows(step.from, first, merged), memory.rows(step.to, row, 1).begin());
    }
  }

  void operator()(const ReadLogits& step) const {
    const size_t width = memory[step.from].columns;
    for (int row = 0; row * width < logits.size(); ++row)
      memory.read(step.from, row, logits.subspan(row * width, width));
  }

  struct Member {
    int row;
    float weight;
  };

  void add_expert(const Launch& expert, BufferId x, std::span<const Member> members, Matrix& sums) const {
    const auto [input, room] = expert.inputs[0];
    for (int row = 0; row < room; ++row) memory.copy(x, members[row % members.size()].row, input, row);
    (*this)(expert);
    std::vector<float> output(sums.columns);
    for (int row = 0; row < std::ssize(members); ++row) {
      memory.read(expert.outputs[0].buffer, row, output);
      const std::span sum = sums.row(members[row].row);
      for (size_t i = 0; i < sum.size(); ++i) sum[i] += members[row].weight * output[i];
    }
  }

  void run() const {
    for (const Step& step : schedule.steps) std::visit(*this, step);
  }
};

class ProgramSequence final : public Sequence {
 public:
  ProgramSequence(const ProgramModel& model, int context)
      : Sequence(model.graph(), context),
        model_(model),
        program_(model.program()),
        length_(program_.length_for(context)),
        memory_(program_, length_, model.device()) {}

  Burst burst() const override { return model_.device().burst(); }

 private:
  int chunk_rows(int past, int waiting) const override {
    return std::min(waiting, program_.schedule_for(past, waiting, length_).rows);
  }

  void run(const Chunk& chunk, std::span<float> logits, Reporter& reporter) override {
    const Schedule& schedule = program_.schedule_for(chunk.past, chunk.rows(), length_);
    model_.device().announce(chunk, schedule.past);
    StepRunner{model_, memory_, schedule, chunk, reporter}.run();
    const size_t vocabulary = model_.graph().vocabulary();
    for (int left = chunk.logit_rows; left > 0;) {
      const Schedule& head = program_.head_for(left);
      const int rows = std::min(left, head.rows);
      StepRunner{model_,
                 memory_,
                 head,
                 chunk,
                 reporter,
                 chunk.rows() - left * model_.graph().merged_rows(),
                 logits.last(left * vocabulary).first(rows * vocabulary)}
          .run();
      left -= rows;
    }
  }

  KvRows read_cache(int cache, int first, int rows) const override {
    const auto gather = [&](const std::vector<BufferId>& heads) {
      const int width = memory_[heads[0]].columns;
      Matrix all(rows, width * static_cast<int>(heads.size()));
      for (int row = 0; row < rows; ++row) {
        for (size_t head = 0; head < heads.size(); ++head) {
          memory_.read(heads[head], first + row, all.row(row).subspan(head * width, width));
        }
      }
      return all;
    };
    return {gather(program_.caches[cache].keys), gather(program_.caches[cache].values)};
  }

  void write_cache(int cache, int first, const KvRows& rows) override {
    const auto scatter = [&](const Matrix& all, const std::vector<BufferId>& heads) {
      const int width = memory_[heads[0]].columns;
      for (int row = 0; row < all.rows; ++row) {
        for (size_t head = 0; head < heads.size(); ++head) {
          memory_.write(heads[head], first + row, all.row(row).subspan(head * width, width));
        }
      }
    };
    scatter(rows.keys, program_.caches[cache].keys);
    scatter(rows.values, program_.caches[cache].values);
  }

  const ProgramModel& model_;
  const Program& program_;
  int length_;
  ProgramMemory memory_;
};

std::unique_ptr<Sequence> ProgramModel::start(int context) const {
  if (context > program_.context) {
    throw Error("a context of {} tokens was asked for, but this build was compiled for {}", context, program_.context)
        .with_hint("compile again with --context {}.", context);
  }
  return std::make_unique<ProgramSequence>(*this, context);
}

struct JoinedDevices final : Device {
  void execute(std::string_view graph, const Ports& ports, Reporter& reporter) override {
    homes.at(std::string(graph))->execute(graph, ports, reporter);
  }

  std::map<std::string, std::shared_ptr<Device>> homes;
};

}  // namespace

std::shared_ptr<Device> join_devices(const Program& program, const std::vector<std::shared_ptr<Device>>& contexts) {
  const auto joined = std::make_shared<JoinedDevices>();
  for (const Launch* launch : program.launches()) joined->homes[launch->graph] = contexts.at(launch->context);
  return joined;
}

std::unique_ptr<Model> make_program_model(std::string_view backend, Graph graph, Program program,
                                          std::shared_ptr<Device> device, NpuProfile* profile) {
  return std::make_unique<ProgramModel>(backend, std::move(graph), std::move(program), std::move(device), profile);
}

}  // namespace hexlm
