#pragma once

#include "cpu/cpu.hpp"
#include "cpu/machine.hpp"
#include "cpu/op_runner.hpp"
#include "cpu/plan.hpp"
#include "cpu/shares.hpp"
#include "cpu/shortlist.hpp"

namespace hexlm::cpu {

/// What a model's sequences share.
struct Setup {
  Graph graph;
  Machine machine;
  Plan plan;
  std::optional<Weight> coarse_head;
  Storage cache_storage;
  int chunk;
  bool pages_out;
  CpuProfile* profile;
};

Setup make_setup(Graph graph, const Machine& machine, const CpuOptions& options);

/// Runs the plan. For one sequence a chunk's rows follow one another; for several, each has one row.
class Executor {
 public:
  Executor(const Setup& setup, int context, int sequences);

  int most_rows() const { return most_rows_; }
  StateMemory& state(StateId id) { return states_[id]; }
  const StateMemory& state(StateId id) const { return states_[id]; }

  void run(const Chunk& chunk, Reporter& reporter);

 private:
  template <class Action>
  void measure(CpuProfile::Entry CpuProfile::*kind, const Action& action);

  Work run_rows(const Stage& stage);
  Work run_linears(const Stage& stage);
  Work run_single(ValueId id);
  void write_state(const Call& call) const;

  const ValuePlan& plan_of(ValueId id) const { return setup_.plan.values[id]; }
  Interval rows_for(ValueId id) const { return plan_of(id).all_rows ? all_ : wanted_; }

  template <class T>
  T* place(size_t start) const {
    return reinterpret_cast<T*>(arena_.data() + start * most_rows_);
  }

  Rows<float> floats(ValueId id, Interval rows) const;
  InputGroup* groups(ValueId id, size_t row) const;

  const Setup& setup_;
  const std::vector<Node>& nodes_;
  int sequences_;
  int most_rows_;
  Buffer arena_;
  std::vector<StateMemory> states_;  // each once for every sequence
  RowOps row_ops_;
  OpRunner ops_;
  std::vector<Projection> projections_;
  std::optional<Shortlister> shortlister_;

  // Of the chunk that is running.
  Interval all_;
  Interval wanted_;
  const Chunk* chunk_ = nullptr;
};

/// `make_cpu_model`, on kernels of the caller's choice.
std::unique_ptr<Model> make_model(Graph graph, const Machine& machine, const CpuOptions& options);

}  // namespace hexlm::cpu
