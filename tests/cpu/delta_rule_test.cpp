#include "cpu/delta_rule.hpp"

#include "harness.hpp"
#include "support/plain.hpp"

namespace hexlm::test {
namespace {

struct DeltaCase {
  static constexpr int kRows = 41;
  Graph graph;
  Node node;
  std::array<Matrix, 3> operands;

  DeltaCase(int key_heads, int value_heads, int key_dim, int value_dim) {
    const DeltaRule op = {{0, 4}, 1, 2, {3, 1e-6F, value_heads}, key_heads, key_dim, value_dim};
    const int channels = op.values_at(value_heads);
    for (const int size : {4 * channels, value_heads, value_heads, value_dim})
      graph.weights.push_back(float_weight("", random_matrix(1, size, graph.weights.size())));
    for (const int width : {channels, value_heads, value_heads}) {
      operands.at(graph.size()) = random_matrix(kRows, width, 9 + graph.size(), 2);
      graph.add({.op = InputRows{std::to_string(graph.size()), width}});
    }
    node = graph.nodes[graph.add({.op = op, .inputs = {0, 1, 2}})];
  }

  std::vector<float> run(const cpu::Kernels& kernels, int threads, int chunk) const {
    ThreadPool pool(threads);
    cpu::DeltaMixer mixer({kernels, pool}, graph);
    cpu::RecurrentState state(graph.states.front());
    const Guarded<float> out(kRows * node.width);
    for (int past = 0; past < kRows; past += chunk, state.commit()) {
      const int rows = std::min(chunk, kRows - past);
      cpu::DeltaMixer::Inputs in = {};
      for (size_t i = 0; i < in.size(); ++i)
        in.at(i) = {operands.at(i).row(past).data(), rows, operands.at(i).columns, size_t(operands.at(i).columns)};
      mixer.run(*node.as<DeltaRule>(), in, past, state,
                {out.data() + past * node.width, rows, node.width, size_t(node.width)});
    }
    return out.values();
  }
};

TEST(DeltaRule, IsItsDefinitionAndHasTheSameBitsHoweverItIsCutUp) {
  for (const DeltaCase& own : {DeltaCase(1, 1, 5, 7), DeltaCase(2, 4, 16, 40), DeltaCase(3, 3, 24, 64)}) {
    const std::vector whole =
        same_on_every_isa([&](const cpu::Kernels& kernels) { return own.run(kernels, 1, DeltaCase::kRows); });
    const Operands operands = {own.operands.data(), &own.operands[1], &own.operands[2]};
    EXPECT_TRUE(close_to(whole, evaluate_plainly(own.graph, own.node, operands, {}).values, 1e-4F));
    for (const int chunk : {1, 2, 9}) EXPECT_TRUE(same_bits(own.run(cpu::default_kernels(), 3, chunk), whole));
  }
}

}  // namespace
}  // namespace hexlm::test
