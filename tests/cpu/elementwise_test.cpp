#include <cmath>

#include "cpu/row_ops.hpp"
#include "harness.hpp"
#include "support/plain.hpp"

namespace hexlm::test {
namespace {

constexpr int kWidths[] = {2, 6, 16, 38, 130};

/// Runs the op on one row of each input, on every instruction set and plainly.
void expect_plain_row(const Graph& graph, const Op& op, const Operands& inputs) {
  const Node node = {.op = op, .width = inputs[0]->columns};
  SCOPED_TRACE(fmt::format("{} of {}", name_of(op), node.width));
  const Window window = {{0}, {{1234, 5, 6}}};
  const Guarded first(inputs.front()->values);
  const Guarded last(inputs.back()->values);
  ThreadPool pool(1);
  const std::vector<float> found = same_on_every_isa([&](const cpu::Kernels& kernels) {
    const Guarded<float> out(node.width);
    cpu::RowOps ops({kernels, pool}, graph, 1);
    ops.set_window(window);
    ops.compute(node, 0, {first.data(), last.data()}, out.data());
    return out.values();
  });
  EXPECT_TRUE(close_to(found, evaluate_plainly(graph, node, inputs, window).values, 1e-6F));
}

TEST(Elementwise, Norms) {
  for (const int width : kWidths) {
    const Graph graph = {{.weights = {random_weight(1, width, Kept::F32, 1), random_weight(1, width, Kept::F32, 2),
                                      random_weight(1, width / 2, Kept::F32, 3)}}};
    for (const Matrix& x : {random_matrix(1, width, 4, 300), Matrix(1, width)}) {
      expect_plain_row(graph, RmsNorm{0, 1e-6F}, {&x});
      expect_plain_row(graph, RmsNorm{kNoWeight, 1e-6F}, {&x});
      expect_plain_row(graph, RmsNorm{2, 1e-6F, 2}, {&x});
      expect_plain_row(graph, LayerNorm{0, 1, 1e-5F}, {&x});
      for (const WeightId gain : {kNoWeight, 0}) expect_plain_row(graph, Scale{gain}, {&x});
    }
  }
}

TEST(Elementwise, HadamardOfEachBlock) {
  for (int block = 1; block <= Hadamard::kLargestBlock; block *= 2) {
    const Matrix x = random_matrix(1, 3 * block, 1);
    expect_plain_row({}, Hadamard{block}, {&x});
  }
}

TEST(Elementwise, RopeOnWholeAndPartialHeads) {
  for (const int head_dim : kWidths) {
    const Graph graph = {{.ropes = {{random_floats(head_dim / 2, 1)}, {random_floats(ceil_div(head_dim, 4), 2)}}}};
    const Matrix x = random_matrix(1, 3 * head_dim, 3);
    for (const int spec : {0, 1}) expect_plain_row(graph, Rope{spec, head_dim}, {&x});
  }
}

TEST(Elementwise, SumsAndGatesFromSmallToHugeInputs) {
  for (const int width : kWidths) {
    for (const float deviation : {0.1F, 3.F, 200.F, 1e10F}) {
      Matrix x = random_matrix(1, width, 1, deviation);
      x.values[0] = deviation;
      const Matrix y = random_matrix(1, width, 2);
      expect_plain_row({}, Add{}, {&x, &y});
      for (const Nonlinearity nonlinearity : {Nonlinearity::Silu, Nonlinearity::Gelu, Nonlinearity::GeluTanh,
                                              Nonlinearity::Identity, Nonlinearity::Sigmoid}) {
        expect_plain_row({}, Gated{nonlinearity}, {&x, &y});
      }
    }
  }
}

TEST(Elementwise, HalvesRoundToEvenAndSaturate) {
  std::vector<float> values = {0, -0.F, 1 + 0x1p-11F, 1 + 0x3p-11F, 65504, 65520, -1e9F, INFINITY, 3e-8F, 1e-5F, NAN};
  for (const float value : random_floats(26, 1)) values.push_back(value);
  const Guarded x(values);
  for_each_isa([&](const cpu::Kernels& kernels) {
    const Guarded<Half> out(values.size());
    kernels.floats.to_halves(x.data(), static_cast<int>(values.size()), out.data());
    for (size_t i = 0; i < values.size(); ++i) EXPECT_EQ(out.data()[i].bits, to_half(values[i]).bits) << values[i];
  });
}

}  // namespace
}  // namespace hexlm::test
