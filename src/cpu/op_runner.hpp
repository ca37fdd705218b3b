#pragma once

#include "cpu/attention.hpp"
#include "cpu/delta_rule.hpp"
#include "cpu/experts.hpp"
#include "cpu/row_ops.hpp"
#include "cpu/states.hpp"

namespace hexlm::cpu {

/// A node's work on a chunk, or on its last rows.
struct Call {
  const Node& node;
  const Window& window;
  Rows<float> out;
  std::array<Rows<const float>, 3> in = {};  // the same rows; or all, of an operand that is read in other rows too
  const InputGroup* groups = nullptr;        // optional: the first operand, quantized
  int past = 0;                              // the rows before the chunk
  StateMemory* state = nullptr;              // with the chunk's rows; may be null if there is no past
};

/// Runs any one node, and owns the scratch memory for that.
class OpRunner {
 public:
  /// Keys and values that no state keeps are stored as `storage`.
  OpRunner(const Machine& machine, const Graph& graph, Storage storage)
      : machine_(machine),
        graph_(graph),
        storage_(storage),
        attender_(machine),
        mixer_(machine, graph),
        convolver_(machine.kernels, graph),
        delta_mixer_(machine, graph) {}

  /// Makes room, so that `run` allocates nothing.
  void reserve(const Node& node, int rows, int context);
  Work run(const Call& call);

 private:
  Work run(const LightOp auto& op, const Call& call);
  Work run(const EmbedPatches& op, const Call& call);
  Work run(const Linear& op, const Call& call);
  Work run(const Attention& op, const Call& call);
  Work run(const Experts& op, const Call& call);
  Work run(const CausalConv& op, const Call& call);
  Work run(const DeltaRule& op, const Call& call);
  static Work run(const SelectRows& op, const Call& call);

  Machine machine_;
  const Graph& graph_;
  Storage storage_;
  Attender attender_;
  ExpertMixer mixer_;
  Convolver convolver_;
  DeltaMixer delta_mixer_;
  std::optional<KvCache> scratch_cache_;
};

}  // namespace hexlm::cpu
