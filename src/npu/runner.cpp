#include "npu/runner.hpp"

#include <mutex>

#include "base/files.hpp"
#include "base/functional.hpp"
#include "cpu/evaluate.hpp"
#include "cpu/recurrences.hpp"
#include "npu/memory.hpp"

namespace hexlm {
namespace {

class ProgramModel final : public Model {
 public:
  ProgramModel(std::string_view backend, Graph graph, Program program, std::shared_ptr<Device> device,
               NpuProfile* profile, ThreadPool* pool)
      : backend_(backend),
        graph_(std::move(graph)),
        program_(std::move(program)),
        device_(std::move(device)),
        profile_(profile),
        pool_(pool) {
    check_program(program_, graph_);
  }

  const Graph& graph() const override { return graph_; }
  std::string_view backend() const override { return backend_; }
  int max_context() const override { return program_.context; }
  std::unique_ptr<Sequence> start(int context) const override;

  const Program& program() const { return program_; }
  Device& device() const { return *device_; }

  ThreadPool& pool() const { return pool_ != nullptr ? *pool_ : alone_; }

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
  ThreadPool* pool_;
  mutable ThreadPool alone_{1};  // which has no workers, so that any threads may share it
  mutable std::mutex one_launch_;
};

/// Does the steps for one chunk. Rows past the chunk's end repeat its last row, and so stay in the calibrated ranges.
struct StepRunner {
  const ProgramModel& model;
  ProgramMemory& memory;
  Recurrences& recurrences;
  const Schedule& schedule;
  const Chunk& chunk;
  Reporter& reporter;
  int rows_left = 0;  // for a head: the wanted rows that have no outputs yet

  int source_of(int row) const { return std::min(row, chunk.rows() - 1); }

  void write_padded(BufferId to, const Matrix& values) const {
    for (int row = 0; row < schedule.rows; ++row) memory.write(to, row, values.row(source_of(row)));
  }

  void operator()(const WriteValue& step) const {
    write_padded(step.to, evaluate(model.graph(), model.graph().nodes[step.node], {}, chunk, model.pool()));
  }

  void operator()(const WriteLastRows& step) const {
    for (int place = 0, row = chunk.past - memory[step.to].rows; row < chunk.past; ++place, ++row) {
      if (row < 0) memory.write(step.to, place, std::vector<float>(memory[step.to].columns));
      if (row >= 0) memory.copy(step.from, memory.place_in(step.from, row), step.to, place);
    }
  }

  void operator()(const WriteRope& step) const {
    const RopeSpec& spec = model.graph().ropes[step.spec];
    const int pairs = spec.pairs();
    std::vector<float> cos(memory[step.cos].columns, 1);
    std::vector<float> sin(cos.size(), 0);
    for (int row = 0; row < schedule.rows; ++row) {
      spec.angles(chunk.positions[source_of(row)], chunk.rows() + chunk.other_rows, cos, std::span(sin).subspan(pairs));
      for (int pair = 0; pair < pairs; ++pair) {
        cos[pairs + pair] = cos[pair];
        sin[pair] = -sin[pairs + pair];
      }
      memory.write(step.cos, row, cos);
      memory.write(step.sin, row, sin);
    }
  }

  void operator()(const WriteMask& step) const {
    std::vector<float> mask(memory[step.to].columns);
    const int places = memory[step.to].columns - schedule.rows;
    for (int row = 0; row < schedule.rows; ++row) {
      std::ranges::fill(mask, memory[step.to].encoding.range().low);
      const auto [first, end] = Attention{.window = step.window}.rows_seen(chunk.past + source_of(row), {});
      for (int seen = first; seen < end; ++seen)
        mask[seen < chunk.past ? seen % places : places + seen - chunk.past] = 0;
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
                               ? Attention{.window = step.window, .causal = false}.rows_seen(row, chunk.positions)
                               : RowSpan{row, row + 1};
      for (int key = step.first_key; key < step.first_key + buffer.columns; ++key)
        mask[key - step.first_key] = key >= seen.first && key < seen.end ? 0 : buffer.encoding.range().low;
      memory.write(step.to, index, mask);
    }
  }

  void operator()(const Launch& step) const {
    const auto bind = [&](const std::vector<Binding>& bindings) {
      return map_to_vector(bindings, [&](const Binding& binding) { return memory.port(binding); });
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
      op.route(scores, routes);
      for (const Route& chosen : routes) members[chosen.expert].push_back({row, chosen.weight});
    }
    for (size_t expert = 0; expert < members.size(); ++expert) {
      const size_t room = step.experts[expert].inputs[0].rows;
      for (std::span left = members[expert]; !left.empty(); left = left.subspan(std::min(room, left.size()))) {
        add_expert(step.experts[expert], step.x, left.first(std::min(room, left.size())), sums);
      }
    }
    write_padded(step.to, sums);
  }

  void operator()(const Recur& step) const {
    const std::vector operands = map_to_vector(step.from, [&](BufferId from) {
      Matrix values(chunk.rows(), memory[from].columns);
      for (int row = 0; row < values.rows; ++row) memory.read(from, row, values.row(row));
      return values;
    });
    write_padded(step.to, recurrences.run(step.node, operands, chunk.past));
  }

  void operator()(const AppendRows& step) const {
    for (int row = 0; row < chunk.rows(); ++row)
      memory.copy(step.from, row, step.to, memory.place_in(step.to, chunk.past + row));
  }

  void operator()(const TakeRows& step) const {
    const int merged = model.graph().merged_rows();
    for (int row = 0; row < schedule.rows; ++row) {
      const int first = chunk.rows() - std::max(1, rows_left - row) * merged;
      std::ranges::copy(memory.rows(step.from, first, merged), memory.rows(step.to, row, 1).begin());
    }
  }

  void operator()(const ReadOutput& step) const {
    const size_t width = memory[step.from].columns;
    for (int row = 0; row < std::min(rows_left, schedule.rows); ++row)
      memory.read(step.from, row, chunk.outputs[step.output].last((rows_left - row) * width).first(width));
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

  void run(std::span<const Step> steps) const {
    for (const Step& step : steps) std::visit(*this, step);
  }
};

class ProgramSequence final : public Sequence {
 public:
  ProgramSequence(const ProgramModel& model, int context)
      : Sequence(model.graph(), context),
        model_(model),
        program_(model.program()),
        length_(program_.length_for(context)),
        provided_(model.device().provide(program_, length_)),
        memory_(*provided_),
        recurrences_(model.graph(), model.pool()) {}

  Burst burst() const override { return model_.device().burst(); }

  Matrix read_state(StateId state, int first, int rows) const override {
    if (recurrences_.has(state)) return recurrences_[state].read(first, rows);
    Matrix all(rows, graph().states[state].width);
    for_each_piece(state, first, all,
                   [&](BufferId ring, int place, auto values) { memory_.read(ring, place, values); });
    return all;
  }

  void write_state(StateId state, int first, const Matrix& rows) override {
    if (recurrences_.has(state)) return recurrences_[state].write(rows);
    for_each_piece(state, first, rows,
                   [&](BufferId ring, int place, auto values) { memory_.write(ring, place, values); });
  }

 private:
  void for_each_piece(StateId state, int first, auto& rows, const auto& visit) const {
    for (int row = 0; row < rows.rows; ++row) {
      std::span left = rows.row(row);
      for (const BufferId ring : program_.states[state]) {
        const int width = memory_[ring].columns * memory_[ring].planes();
        visit(ring, memory_.place_in(ring, first + row), left.first(width));
        left = left.subspan(width);
      }
    }
  }

  /// Visits the bytes of each of those rows.
  void for_each_place(StateId state, int first, int rows, const auto& visit) const {
    for (const BufferId ring : program_.states[state]) {
      for (int plane = 0; plane < memory_[ring].planes(); ++plane) {
        for (int row = first; row < first + rows; ++row)
          visit(memory_.rows(ring, memory_.place_in(ring, row), 1, plane));
      }
    }
  }

  Bytes pack_state(StateId state, int first, int rows) const override {
    if (recurrences_.has(state)) return Sequence::pack_state(state, first, rows);
    std::vector<std::byte> packed;
    for_each_place(state, first, rows,
                   [&](std::span<std::byte> place) { packed.insert(packed.end(), place.begin(), place.end()); });
    return Bytes::copy_of(packed);
  }

  void unpack_state(StateId state, int first, int rows, const Bytes& packed) override {
    if (recurrences_.has(state)) return Sequence::unpack_state(state, first, rows, packed);
    size_t done = 0;
    for_each_place(state, first, rows, [&](std::span<std::byte> place) {
      std::ranges::copy(packed.slice(done, place.size()).span(), place.begin());
      done += place.size();
    });
    expect_equal(packed.size(), done, "bytes of a state");
    packed.page_out();
  }

  /// A build may have widened a range.
  std::string state_format() const override {
    std::string encodings;
    for (const std::vector<BufferId>& rings : program_.states) {
      for (const BufferId ring : rings) {
        for (const ProgramBuffer& plane : memory_[ring].each_plane())
          encodings += fmt::format("{} {} {} {} ", plane.columns, plane.encoding.bits, plane.encoding.scale,
                                   plane.encoding.zero);
      }
    }
    return "npu " + hash_text(encodings);
  }

  int capacity(StateId state) const override {
    return recurrences_.has(state) ? cpu::RecurrentState::capacity() : memory_[program_.states[state].front()].rows;
  }

  int chunk_rows(int past, int waiting) const override {
    return std::min(waiting, program_.schedule_for(past, waiting, length_).rows);
  }

  /// The states change last, when nothing can fail any more.
  void run(const Chunk& chunk, Reporter& reporter) override {
    const Schedule& schedule = program_.schedule_for(chunk.past, chunk.rows(), length_);
    const auto appends =
        std::ranges::find_if(schedule.steps, [](const Step& step) { return std::holds_alternative<AppendRows>(step); });
    model_.device().announce(chunk, schedule.past);
    const StepRunner layers{model_, memory_, recurrences_, schedule, chunk, reporter};
    layers.run({schedule.steps.begin(), appends});
    for (int left = chunk.output_rows; left > 0; left -= program_.head_for(left).rows) {
      const Schedule& head = program_.head_for(left);
      StepRunner{model_, memory_, recurrences_, head, chunk, reporter, left}.run(head.steps);
    }
    layers.run({appends, schedule.steps.end()});
    recurrences_.commit();
  }

  const ProgramModel& model_;
  const Program& program_;
  int length_;
  std::shared_ptr<ProgramMemory> provided_;
  ProgramMemory& memory_;
  Recurrences recurrences_;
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

std::shared_ptr<Device> join_devices(const Program& program, const std::vector<std::shared_ptr<Device>>& binaries) {
  const auto joined = std::make_shared<JoinedDevices>();
  for (const Launch* launch : program.launches()) joined->homes[launch->graph] = binaries.at(launch->binary);
  return joined;
}

std::unique_ptr<Model> make_program_model(std::string_view backend, Graph graph, Program program,
                                          std::shared_ptr<Device> device, NpuProfile* profile, ThreadPool* pool) {
  return std::make_unique<ProgramModel>(backend, std::move(graph), std::move(program), std::move(device), profile,
                                        pool);
}

}  // namespace hexlm
