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

  bool operator()(const WriteValue& step) const {
    return step.node >= 0 && step.node < graph_.size() && graph_.nodes[step.node].inputs.empty() &&
           holds(step.to, rows_, graph_.nodes[step.node].width);
  }

  bool operator()(const WriteLastRows& step) const { return copies(step.from, step.to, 1); }

  bool operator()(const WriteRope& step) const {
    const int width = columns(step.cos);
    return step.spec >= 0 && step.spec < std::ssize(graph_.ropes) && width >= 2 * graph_.ropes[step.spec].pairs() &&
           holds(step.cos, rows_, width) && holds(step.sin, rows_, width);
  }

  bool operator()(const WriteMask& step) const {
    const int needed = step.window > 0 ? std::min(past_, step.window - 1) : past_;
    return columns(step.to) >= needed + rows_ && holds(step.to, rows_, columns(step.to));
  }

  bool operator()(const WritePatchMask& step) const {
    return holds(step.to, 1, columns(step.to)) && step.first_row >= 0 && step.first_row < rows_ &&
           step.first_key >= 0 && step.first_key < rows_;
  }

  bool operator()(const Launch& step) const {
    const auto fits = [&](const Binding& binding) {
      return has_planes_of(binding.buffer, binding.rows, columns(binding.buffer));
    };
    return step.binary >= 0 && step.binary < program_.binaries && std::ranges::all_of(step.inputs, fits) &&
           std::ranges::all_of(step.outputs, fits);
  }

  bool operator()(const MixExperts& step) const {
    const auto* op = step.node >= 0 && step.node < graph_.size() ? graph_.nodes[step.node].as<Experts>() : nullptr;
    if (op == nullptr || step.experts.size() != op->experts.size()) return false;
    const int width = graph_.nodes[step.node].width;
    const auto fits = [&](const Launch& expert) {
      return (*this)(expert) && expert.inputs.size() == 1 && expert.outputs.size() == 1 &&
             copies(step.x, expert.inputs[0].buffer, rows_) &&
             holds(expert.outputs[0].buffer, expert.inputs[0].rows, width);
    };
    return holds(step.logits, rows_, static_cast<int>(op->experts.size())) && holds(step.onto, rows_, width) &&
           holds(step.to, rows_, width) && std::ranges::all_of(step.experts, fits);
  }

  bool operator()(const Recur& step) const {
    if (step.node < 0 || step.node >= graph_.size() || !graph_.nodes[step.node].is<DeltaRule>()) return false;
    const auto fits = [&](BufferId buffer, ValueId value) { return holds(buffer, rows_, graph_.nodes[value].width); };
    return fits(step.to, step.node) && std::ranges::equal(step.from, graph_.nodes[step.node].inputs, fits);
  }

  bool operator()(const AppendRows& step) const { return copies(step.from, step.to, rows_); }
  bool operator()(const TakeRows& step) const {
    return holds(step.from, 1, graph_.hidden_size()) &&
           holds(step.to, rows_, graph_.hidden_size() * graph_.merged_rows()) &&
           program_.buffers[step.from].encoding == program_.buffers[step.to].encoding;
  }
  bool operator()(const ReadOutput& step) const {
    return step.output >= 0 && step.output < std::ssize(graph_.outputs) &&
           holds(step.from, rows_, graph_.output_width(step.output));
  }

  /// As a plain matrix.
  bool holds(BufferId id, int rows, int width) const {
    return has_planes_of(id, rows, width) && program_.buffers[id].planes() == 1;
  }

  bool has_planes_of(BufferId id, int rows, int width) const {
    return width > 0 && columns(id) == width && rows > 0 && program_.buffers[id].rows >= rows;
  }

  int columns(BufferId id) const {
    return id >= 0 && id < std::ssize(program_.buffers) ? program_.buffers[id].columns : 0;
  }

 private:
  bool copies(BufferId from, BufferId to, int rows) const {
    return has_planes_of(from, rows, columns(to)) && has_planes_of(to, 1, columns(from)) &&
           program_.buffers[from].encoding == program_.buffers[to].encoding &&
           program_.buffers[from].plane_scales == program_.buffers[to].plane_scales;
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

void check_states(const Program& program, const Graph& graph) {
  const StepRule rule(program, graph, 1, 0);
  const auto fits = [&](const std::vector<BufferId>& rings, const State& state) {
    if (state.kind == State::Kind::Recurrent) return rings.empty();
    int64_t width = 0;
    for (const BufferId id : rings) {
      if (!rule.has_planes_of(id, std::clamp(state.reach, 1, std::max(1, program.context)), rule.columns(id)) ||
          program.buffers[id].rows != program.buffers[rings.front()].rows)
        return false;
      width += int64_t{rule.columns(id)} * program.buffers[id].planes();
    }
    return width == state.width;
  };
  if (!std::ranges::equal(program.states, graph.states, fits)) throw Error("the program's states do not fit the graph");
}

}  // namespace

std::vector<ProgramBuffer> ProgramBuffer::each_plane() const {
  if (plane_scales.empty()) return {*this};
  std::vector<ProgramBuffer> all;
  all.reserve(planes());
  for (int plane = 0; plane < planes(); ++plane)
    all.push_back({fmt::format("{}_{}", name, plane), rows, columns, encoding_of(plane)});
  return all;
}

int Program::length_for(int rows) const {
  int shortest = context;
  for (const Schedule& schedule : schedules) {
    // One with only a decode graph would read prompts row by row.
    const bool is_whole =
        schedule.rows > 1 && std::ranges::count(schedules, schedule.length() - 1, &Schedule::past) > 0;
    if (is_whole && schedule.length() >= rows) shortest = std::min(shortest, schedule.length());
  }
  return shortest;
}

const Schedule& Program::schedule_for(int past, int waiting, int length) const {
  return *std::ranges::min_element(schedules, {}, [&](const Schedule& schedule) {
    return std::tuple(schedule.past < past || schedule.length() > length, std::max(0, waiting - schedule.rows),
                      schedule.length(), schedule.rows);
  });
}

const Schedule& Program::head_for(int waiting) const {
  return *std::ranges::min_element(
      heads, {}, [&](const Schedule& head) { return std::pair(std::max(0, waiting - head.rows), head.rows); });
}

std::vector<const Launch*> Program::launches() const {
  std::vector<const Launch*> all;
  for (const auto* group : {&schedules, &heads}) {
    for (const Schedule& schedule : *group) {
      for (const Step& step : schedule.steps) {
        if (const auto* launch = std::get_if<Launch>(&step)) all.push_back(launch);
        if (const auto* mixture = std::get_if<MixExperts>(&step)) {
          for (const Launch& expert : mixture->experts) all.push_back(&expert);
        }
      }
    }
  }
  return all;
}

std::set<BufferId> Program::buffers_of(int binary) const {
  std::set<BufferId> ids;
  for (const Launch* launch : launches()) {
    if (launch->binary != binary) continue;
    for (const Binding& input : launch->inputs) ids.insert(input.buffer);
    for (const Binding& output : launch->outputs) ids.insert(output.buffer);
  }
  return ids;
}

void check_program(const Program& program, const Graph& graph) {
  constexpr int kMaxRows = 1 << 20;
  for (const ProgramBuffer& buffer : program.buffers) {
    if (buffer.rows < 1 || buffer.rows > kMaxRows || buffer.columns < 1 || !(buffer.encoding.scale > 0) ||
        (buffer.encoding.bits != 8 && buffer.encoding.bits != 16) || buffer.encoding.zero < 0 ||
        buffer.encoding.zero > buffer.encoding.top() ||
        !std::ranges::all_of(buffer.plane_scales, [](float scale) { return scale > 0; })) {
      throw Error("the program's buffer {} has an impossible shape or encoding", buffer.name);
    }
  }
  check_states(program, graph);
  int covered = 0;
  for (const Schedule& schedule : program.schedules) {
    if (schedule.rows < 1 || schedule.past < 0 || int64_t{schedule.past} + schedule.rows > program.context) {
      throw Error("the program has a schedule of {} rows after {}, in a context of {}", schedule.rows, schedule.past,
                  program.context);
    }
    covered = std::max(covered, graph.has_states() ? schedule.past + 1 : schedule.rows);
    check_steps(schedule.steps, StepRule(program, graph, schedule.rows, schedule.past));
  }
  if (program.heads.empty()) throw Error("the program has no head");
  for (const Schedule& head : program.heads) {
    if (head.rows < 1 || head.past != 0)
      throw Error("the program has a head of {} rows after {}", head.rows, head.past);
    check_steps(head.steps, StepRule(program, graph, head.rows, 0));
  }
  if (covered == 0 || covered < program.context) {
    throw Error("the program's schedules reach row {} of a context of {}", covered, program.context);
  }
}

}  // namespace hexlm
