#pragma once

#include "cpu/attention.hpp"
#include "cpu/cpu.hpp"
#include "cpu/experts.hpp"
#include "cpu/plan.hpp"
#include "cpu/row_ops.hpp"
#include "cpu/shares.hpp"

namespace hexlm::cpu {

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

Setup make_setup(Graph graph, const Machine& machine, const CpuOptions& options);

/// Runs the plan. With one voice a chunk's rows follow one another; with several, each row is of another voice.
class Executor {
 public:
  Executor(const Setup& setup, int context, int voices);

  int most_rows() const { return most_rows_; }
  KvCache& cache(int index) { return caches_[index]; }
  const KvCache& cache(int index) const { return caches_[index]; }

  void run(const Chunk& chunk, std::span<float> logits, Reporter& reporter);

 private:
  template <class Action>
  void measure(CpuProfile::Entry CpuProfile::*kind, const Action& action);

  Work run_rows(const Stage& stage);
  Work run_linears(const Stage& stage);
  Work run_merge(ValueId id);
  Work run_attention(ValueId id, KvCache* caches, const Chunk& chunk);
  Work run_experts(ValueId id);

  const ValuePlan& plan_of(ValueId id) const { return setup_.plan.values[id]; }
  Interval rows_for(ValueId id) const { return plan_of(id).all_rows ? all_ : wanted_; }

  template <class T>
  T* place(size_t start) const {
    return reinterpret_cast<T*>(arena_.data() + start * most_rows_);
  }

  Rows<float> floats(ValueId id, Interval rows) const;
  InputGroup* groups(ValueId id, size_t row) const;
  Activations activations(ValueId id, Interval rows) const;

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

}  // namespace hexlm::cpu
