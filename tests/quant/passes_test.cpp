#include "quant/passes/passes.hpp"
#include "base/sketch.hpp"
#include "quant/math/algebra.hpp"
#include "quant/math/backpropagate.hpp"
#include "quant/math/walk.hpp"
#include "quant/rounding/rounding.hpp"
#include "support/stateful.hpp"

namespace hexlm::test {
namespace {

class PassTest : public ::testing::TestWithParam<const char*> {
 protected:
  Graph graph = tiny_model(GetParam());
  Window window = Window::of_text(random_tokens(6, 1));
};

TEST_P(PassTest, RotatingAndBalancingChangeTheWeightsButNotTheLogits) {
  const TempDir folder;
  const WeightStore store(folder.path());
  const Matrix expected = evaluate_plainly(graph, window);
  const bool tied = graph.nodes.back().as<Linear>()->weight == graph.embedding_table();
  const Matrix table = graph.weights[graph.embedding_table()].to_matrix();
  rotate(graph, store, shared_pool(), Reporter::silent());
  balance_mlps(graph, {&window, 1}, store, shared_pool(), Reporter::silent());
  graph.check_structure();
  EXPECT_LT(inner_product(table, graph.weights[graph.embedding_table()].to_matrix()), inner_product(table, table) / 2);
  EXPECT_EQ(graph.nodes.back().as<Linear>()->weight == graph.embedding_table(), tied);
  EXPECT_THAT(evaluate_plainly(graph, window).values,
              ::testing::Pointwise(::testing::FloatNear(1e-3), expected.values));
}

TEST_P(PassTest, TheBalanceOfAQuantizedModelCanBeFoundAgain) {
  const TempDir folder;
  const WeightStore store(folder.path());
  Graph balanced = graph;
  balance_mlps(balanced, {&window, 1}, store, shared_pool(), Reporter::silent());
  Graph rounded = balanced;
  round_to_nearest(rounded, Recipe::named("w4a16").formats(rounded), shared_pool(), Reporter::silent());
  balance_like(graph, rounded, store, shared_pool(), Reporter::silent());
  for (size_t id = 0; id < graph.weights.size(); ++id) {
    const Matrix expected = balanced.weights[id].to_matrix();
    Matrix error = graph.weights[id].to_matrix();
    add_scaled(error, expected, -1);
    EXPECT_LE(inner_product(error, error), 1e-3 * inner_product(expected, expected)) << graph.weights[id].name;
  }
}

void expect_gradients_of_first_layer(const Graph& graph, const Window& window) {
  constexpr float kNudge = 0.01;
  Backward backward(graph, shared_pool());
  const auto check = [&](const NodeResult& at) {
    const Node& node = at.node;
    const Operands& inputs = at.inputs;
    const Matrix of_output = noise(at.output.rows, at.output.columns, 2);
    const std::vector<Matrix> gradients = backward.through(node, inputs, of_output, window);
    for (size_t i = 0; i < inputs.size() && !node.is<Experts>(); ++i) {
      const Matrix direction = noise(inputs[i]->rows, inputs[i]->columns, 3);
      const auto loss_at = [&](float distance) {
        Matrix moved = *inputs[i];
        add_scaled(moved, direction, distance);
        Operands changed = inputs;
        changed[i] = &moved;
        return inner_product(evaluate_plainly(graph, node, changed, window), of_output);
      };
      EXPECT_NEAR(inner_product(gradients[i], direction), (loss_at(kNudge) - loss_at(-kNudge)) / (2 * kNudge),
                  0.02 * std::sqrt(inner_product(gradients[i], gradients[i])))
          << node.name;
    }
  };
  Walker walker{.graph = &graph, .window = &window, .next = 1};
  walker.values[0] = noise(window.rows(), graph.hidden_size(), 1);
  walker.run_up_to(graph.layer(0).end, shared_pool(), check);
}

TEST_P(PassTest, GradientsAreThoseOfThePlainDefinitions) { expect_gradients_of_first_layer(graph, window); }
TEST(Gradients, OfAConvolutionToo) { expect_gradients_of_first_layer(stateful_model(), stateful_window(6, 1)); }

TEST(Gradients, InInt8AreNearThoseInFloat) {
  const Graph graph = tiny_quantized("llama", Recipe::named("w8a16"));
  for (const Node& node : graph.nodes) {
    if (!node.is<Linear>()) continue;
    const Matrix of_output = noise(5, node.width, 1);
    const Matrix expected = Backward(graph, shared_pool()).through(node, {}, of_output, {}).front();
    Matrix error = Backward(graph, shared_pool(), LinearInputs::Int8).through(node, {}, of_output, {}).front();
    add_scaled(error, expected, -1);
    EXPECT_GT(inner_product(error, error), 0) << node.name;
    EXPECT_LT(inner_product(error, error), 0.02 * 0.02 * inner_product(expected, expected)) << node.name;
  }
}

INSTANTIATE_TEST_SUITE_P(Families, PassTest,
                         ::testing::Values("llama", "llama3", "llama-linear", "qwen2", "qwen3", "smollm3", "phi3",
                                           "phimoe", "qwen3_moe-unnormalized", "lfm2", "qwen3_5"));

TEST(Balance, TurnsDownTheLoudChannelsOfAStreamThatALinearReads) {
  const TempDir folder;
  const WeightStore store(folder.path());
  const Window window = Window::of_text(random_tokens(12, 1));
  Graph original = tiny_model("gemma4");
  Graph graph = original;
  balance_mlps(graph, {&window, 1}, store, shared_pool(), Reporter::silent());
  EXPECT_LT(relative_distance(evaluate_plainly(graph, window).values, evaluate_plainly(original, window).values), 1e-4);
  calibrate_ranges(graph, {window}, shared_pool(), Reporter::silent());
  const Node& scale = *std::ranges::find_if(graph.nodes, &Node::is<Scale>);
  EXPECT_LT(scale.range.peak(), graph.nodes[scale.inputs[0]].range.peak() / 100);
  balance_like(original, graph, store, shared_pool(), Reporter::silent());
  EXPECT_EQ(original.weights.back().to_matrix().values, graph.weights.back().to_matrix().values);
}

TEST(Rotate, NormedBranchesGetTheirOwnRotationWhichSpreadsOutliers) {
  const TempDir folder;
  const Graph original = tiny_model("gemma3");
  const Window window = Window::of_text(random_tokens(6, 1));
  Graph graph = original;
  rotate(graph, WeightStore(folder.path()), shared_pool(), Reporter::silent());
  graph.check_structure();
  EXPECT_THAT(evaluate_plainly(graph, window).values,
              ::testing::Pointwise(::testing::FloatNear(1e-3), evaluate_plainly(original, window).values));
  expect_gradients_of_first_layer(graph, window);

  calibrate_ranges(graph, {window}, shared_pool(), Reporter::silent());
  EXPECT_EQ(std::ranges::count_if(graph.nodes, &Node::is<Hadamard>), 2 * graph.layers());
  for (const Node& node : graph.nodes) {
    if (!node.is<Hadamard>()) continue;
    EXPECT_LT(node.range.peak(), graph.nodes[node.inputs[0]].range.peak() / 2) << node.name;
  }
}

TEST(Rotate, ATiedHeadsGainLosesLittleInInt8) {
  const TempDir folder;
  Graph graph = tiny_model("qwen3");
  ASSERT_EQ(graph.head_weight(), graph.embedding_table());
  rotate(graph, WeightStore(folder.path()), shared_pool(), Reporter::silent());
  const Window window = Window::of_text(random_tokens(6, 1));
  const Matrix expected = evaluate_plainly(graph, window);
  graph.weights.back() = round_to_nearest(graph.weights.back(), WeightFormat::Int8);
  Matrix error = evaluate_plainly(graph, window);
  add_scaled(error, expected, -1);
  EXPECT_GT(inner_product(error, error), 0);
  EXPECT_LT(inner_product(error, error), 0.005 * 0.005 * inner_product(expected, expected));
}

TEST(Balance, TurnsDownAChannelThatOnlyTheFirstTokenExcites) {
  const TempDir folder;
  Graph graph = tiny_model("llama");
  const Window window = Window::of_text(random_tokens(1, 1));
  const auto is_gated = [](const Node& node) { return node.is<Gated>(); };
  const Node gated = *std::ranges::find_if(graph.nodes, is_gated);
  const auto observe = [&](const std::function<void(ValueId, const Matrix&)>& see) {
    Walker{&graph, &window}.run_up_to(graph.layer(0).end, shared_pool(),
                                      [&](const NodeResult& at) { see(at.id, at.output); });
  };
  // Channel 0 looks along the first token's input.
  observe([&](ValueId id, const Matrix& out) {
    for (const ValueId side : gated.inputs) {
      if (id != graph.nodes[side].inputs[0]) continue;
      Weight& weight = graph.weights[graph.nodes[side].as<Linear>()->weight];
      Matrix values = weight.to_matrix();
      std::ranges::copy(out.row(0), values.row(0).begin());
      weight = float_weight(weight.name, values);
    }
  });
  const auto peak = [&] {
    float found = 0;
    observe([&](ValueId id, const Matrix& out) {
      if (is_gated(graph.nodes[id])) found = std::ranges::max(out.row(0));
    });
    return found;
  };
  const float before = peak();
  balance_mlps(graph, {&window, 1}, WeightStore(folder.path()), shared_pool(), Reporter::silent());
  EXPECT_LT(peak(), before / 3.9);
}

TEST(Gptq, BeatsNearestRoundingOnInputsOfLowRank) {
  const Matrix inputs = noise(150, 40, 1);  // of 150 channels and 40 rows, so their Gram matrix is singular
  Matrix weights = noise(24, 150, 2);
  std::ranges::fill(weights.row(3), 0);
  const Weight weight = float_weight("w", weights);
  const auto error_of_outputs = [&](const Weight& rounded) {
    Matrix error = rounded.to_matrix();
    add_scaled(error, weights, -1);
    const Matrix outputs = product(error, transposed(inputs), nullptr);
    return inner_product(outputs, outputs);
  };
  Matrix gram(150, 150);
  add_gram(gram, rows_of(inputs), shared_pool());
  const Matrix upper = transposed(damped_cholesky(gram, 0.01, shared_pool()));
  for (const WeightFormat format : {WeightFormat::Lpbq16, WeightFormat::Lpbq32, WeightFormat::Int8}) {
    const Weight fitted = round_with_feedback(weight, format, upper, Matrix(24, 150), {}, shared_pool());
    EXPECT_LT(error_of_outputs(fitted), error_of_outputs(round_to_nearest(weight, format)) / 2) << name_of(format);
    EXPECT_THAT(fitted.channel_scales(), ::testing::Each(::testing::Gt(0)));
  }
}

TEST(Gptq, RowsMakeUpForOneAnotherWhereTheLossCouplesThem) {
  const Matrix loss = noise(48, 6, 1);  // only 6 mixtures of the outputs matter
  const Weight weight = float_weight("w", noise(48, 64, 2));
  Matrix gram(48, 48);
  add_gram(gram, rows_of(loss), shared_pool());
  OutputBlock block = {{}, damped_cholesky(gram, 0.05, shared_pool())};
  for (int row = 0; row < 48; ++row) block.rows.push_back(row);
  const Matrix identity = damped_cholesky(Matrix(64, 64), 0.01, shared_pool());
  const auto loss_with = [&](std::span<const OutputBlock> outputs) {
    Matrix error =
        round_with_feedback(weight, WeightFormat::Lpbq16, identity, Matrix(48, 64), outputs, shared_pool()).to_matrix();
    add_scaled(error, weight.to_matrix(), -1);
    const Matrix felt = product(transposed(error), transposed(loss), nullptr);
    return inner_product(felt, felt);
  };
  EXPECT_LT(loss_with({&block, 1}), loss_with({}) / 2);
}

TEST(Gptq, InputsThatAreAllZeroStillHaveAFactor) {
  EXPECT_THAT(damped_cholesky(Matrix(2, 2), 0.01, shared_pool()).values, ElementsAre(1, 0, 0, 1));
}

}  // namespace
}  // namespace hexlm::test
