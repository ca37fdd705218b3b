#include "npu/program.hpp"

#include <tuple>

#include "base/error.hpp"

namespace hexlm {
namespace {

/// Whether a step fits its buffers.
class StepRule {
 public:
  StepRule(const Program& program, const Graph& graph, int rows, int past)
      : program_(program), graph_(graph), rows_(rows), past_(past) {}

  bool operator()(const WriteEmbeddings& step) const { return holds(step.to, rows_, graph_.hidden_size()); }

  bool operator()(const WriteRope& step) const {
    const int width = columns(step.cos);
    return step.spec >= 0 && step.spec < std::ssize(graph_.ropes) && width >= 2 * graph_.ropes[step.spec].pairs() &&
           holds(step.cos, rows_, width) && holds(step.sin, rows_, width);
  }

  bool operator()(const WriteMask& step) const { return holds(step.to, rows_, past_ + rows_); }

  bool operator()(const Launch& step) const {
    const auto fits = [&](const Binding& binding) {
      return holds(binding.buffer, binding.rows, columns(binding.buffer));
    };
    return step.context >= 0 && step.context < program_.binaries && std::ranges::all_of(step.inputs, fits) &&
           std::ranges::all_of(step.outputs, fits);
  }

  bool operator()(const AppendRows& step) const { return copies(step.from, step.to, past_ + rows_); }
  bool operator()(const TakeRow& step) const { return copies(step.from, step.to, 1); }
  bool operator()(const ReadLogits& step) const { return holds(step.from, 1, graph_.vocabulary()); }

  bool holds(BufferId id, int rows, int width) const {
    return width > 0 && columns(id) == width && rows > 0 && program_.buffers[id].rows >= rows;
  }

 private:
  int columns(BufferId id) const {
    return id >= 0 && id < std::ssize(program_.buffers) ? program_.buffers[id].columns : 0;
  }

  bool copies(BufferId from, BufferId to, int room) const {
    return holds(from, rows_, columns(to)) && holds(to, room, columns(from)) &&
           program_.buffers[from].encoding == program_.buffers[to].encoding;
  }

  const Program& program_;
  const Graph& graph_;
  int rows_;
  int past_;
};

void check_steps(const std::vector<Step>& steps, const StepRule& rule) {
  for (const Step& step : steps) {
    if (std::visit(rule, step)) continue;
    throw Error("the program's step \"{}\" does not fit its buffers",
                std::visit([](auto& known) { return known.kName; }, step));
  }
}

void check_caches(const Program& program, const Graph& graph) {
  const StepRule rule(program, graph, 1, 0);
  const auto fits = [&](const CacheBuffers& cache, ValueId node) {
    const Attention& op = *graph.nodes[node].as<Attention>();
    const auto holds_head = [&](BufferId id) { return rule.holds(id, program.context, op.head_dim); };
    return std::ssize(cache.keys) == op.kv_heads && std::ssize(cache.values) == op.kv_heads &&
           std::ranges::all_of(cache.keys, holds_head) && std::ranges::all_of(cache.values, holds_head);
  };
  if (!std::ranges::equal(program.caches, graph.attention_nodes(), fits)) {
    throw Error("the program's KV caches do not fit the graph");
  }
}

}  // namespace

const Schedule& Program::schedule_for(int past, int waiting) const {
  return *std::ranges::min_element(schedules, {}, [&](const Schedule& schedule) {
    return std::tuple(schedule.past < past, std::max(0, waiting - schedule.rows), schedule.rows, schedule.past);
  });
}

void check_program(const Program& program, const Graph& graph) {
  constexpr int kMaxRows = 1 << 20;
  for (const ProgramBuffer& buffer : program.buffers) {
    if (buffer.rows < 1 || buffer.rows > kMaxRows || buffer.columns < 1 || !(buffer.encoding.scale > 0) ||
        (buffer.encoding.bits != 8 && buffer.encoding.bits != 16) || buffer.encoding.zero < 0 ||
        buffer.encoding.zero > buffer.encoding.top()) {
      throw Error("the program's buffer {} has an impossible shape or encoding", buffer.name);
    }
  }
  check_caches(program, graph);
  int reach = 0;
  for (const Schedule& schedule : program.schedules) {
    if (schedule.rows < 1 || schedule.past < 0 || int64_t{schedule.past} + schedule.rows > program.context) {
      throw Error("the program has a schedule of {} rows after {}, in a context of {}", schedule.rows, schedule.past,
                  program.context);
    }
    reach = std::max(reach, schedule.past + 1);
    const StepRule rule(program, graph, schedule.rows, schedule.past);
    check_steps(schedule.steps, rule);
    check_steps(program.head, rule);
  }
  if (reach == 0 || reach < program.context) {
    throw Error("the program's schedules reach row {} of a context of {}", reach, program.context);
  }
}

}  // namespace hexlm
