#include <cmath>
#include <thread>

#include "cpu/evaluate.hpp"
#include "cpu/executor.hpp"
#include "graphs.hpp"

namespace hexlm::test {
namespace {

constexpr Kept kFloatWays[] = {Kept::F32, Kept::F16, Kept::BF16};
constexpr int kContext = 300;

std::vector<float> run(Sequence& sequence, std::span<const Token> tokens, int output_rows) {
  const std::span<const float> logits = sequence.forward({.tokens = tokens, .output_rows = output_rows});
  return {logits.begin(), logits.end()};
}

std::vector<float> all_logits(const Model& model, const Tokens& tokens) {
  return run(*model.start(kContext), tokens, static_cast<int>(tokens.size()));
}

std::span<const float> last_rows(const std::vector<float>& logits, size_t rows) {
  return std::span(logits).last(rows * kTinyVocabulary);
}

class CpuModel : public ::testing::Test {
 protected:
  ThreadPool pool{2};
  Graph mixed = tiny_graph(kEveryWay);
  Tokens tokens = tiny_tokens(26);

  std::vector<float> plain_logits(const Graph& graph) const {
    return evaluate_plainly(graph, Window::of_text(tokens)).values;
  }
};

TEST_F(CpuModel, FloatWeightsGiveThePlainLogits) {
  const Graph graph = tiny_graph(kFloatWays);
  EXPECT_TRUE(close_to(all_logits(*make_cpu_model(graph, pool), tokens), plain_logits(graph), 1e-5F));
}

TEST_F(CpuModel, QuantizedWeightsWithFloatActivationsGiveThePlainLogits) {
  const auto model = make_cpu_model(mixed, pool, {.float_activations = true});
  EXPECT_TRUE(close_to(all_logits(*model, tokens), plain_logits(mixed), 1e-5F));
}

TEST_F(CpuModel, QuantizedActivationsStayCloseAndAgreeOnEveryInstructionSet) {
  const std::vector<float> found = same_on_every_isa([&](const cpu::Kernels& kernels) {
    return all_logits(*cpu::make_model(mixed, {kernels, pool}, {}), tokens);
  });
  const std::vector<float> expected = plain_logits(mixed);
  EXPECT_TRUE(close_to(found, expected, 0.05F));
  EXPECT_FALSE(close_to(found, expected, 1e-4F));
}

TEST_F(CpuModel, LogitsDoNotDependOnChunksOrThreads) {
  const Tokens many = tiny_tokens(cpu::kSegmentRows + 14);
  for (const Graph& graph : {mixed, tiny_graph(kFloatWays)}) {
    const std::vector<float> expected = all_logits(*make_cpu_model(graph, pool), many);
    for (const auto& [chunk, threads] : {std::pair{1, 1}, {3, 2}, {37, 5}, {kContext, 1}}) {
      ThreadPool other(threads);
      EXPECT_TRUE(same_bits(all_logits(*make_cpu_model(graph, other, {.chunk = chunk}), many), expected)) << chunk;
    }
  }
}

TEST_F(CpuModel, LogitsDoNotDependOnWhichAreWanted) {
  const auto model = make_cpu_model(mixed, pool, {.chunk = 8});
  const std::vector<float> all = all_logits(*model, tokens);
  for (const int wanted : {0, 1, 11}) {
    EXPECT_TRUE(same_bits(run(*model->start(kContext), tokens, wanted), last_rows(all, wanted))) << wanted;
  }
}

TEST_F(CpuModel, TruncatedRowsLeaveNoTrace) {
  const auto model = make_cpu_model(mixed, pool);
  const auto sequence = model->start(kContext);
  run(*sequence, std::span(tokens).first(9), 0);
  const Tokens others = tiny_tokens(40, 2);
  NamedRows poison = {{kEmbeddings, Matrix(40, mixed.hidden_size())}};
  std::ranges::fill(poison[kEmbeddings].values, NAN);
  EXPECT_TRUE(std::isnan(sequence->forward({.tokens = others, .inputs = &poison})[0]));
  sequence->truncate(9);
  EXPECT_TRUE(same_bits(run(*sequence, std::span(tokens).subspan(9), 17), last_rows(all_logits(*model, tokens), 17)));
}

TEST_F(CpuModel, StatesCarryOnInAnotherSequence) {
  for (const bool float_activations : {false, true}) {
    const auto model = make_cpu_model(mixed, pool, {.float_activations = float_activations});
    const auto source = model->start(kContext);
    run(*source, std::span(tokens).first(20), 0);
    const auto target = model->start(30);
    run(*target, tiny_tokens(20, 2), 0);
    for (StateId id = 0; id < std::ssize(mixed.states); ++id) target->write_state(id, 0, source->read_state(id, 0, 20));
    EXPECT_TRUE(same_bits(run(*target, std::span(tokens).subspan(20), 6), last_rows(all_logits(*model, tokens), 6)));
  }
}

TEST_F(CpuModel, LongRopeFollowsTheFinalLength) {
  const Graph graph = tiny_graph(kFloatWays, true);
  const auto model = make_cpu_model(graph, pool, {.chunk = 4});
  const std::vector<float> expected = plain_logits(graph);
  EXPECT_TRUE(close_to(all_logits(*model, tokens), expected, 1e-5F));

  const auto sequence = model->start(kContext);
  run(*sequence, std::span(tokens).first(kTinyLongAfter), 0);
  EXPECT_TRUE(close_to(run(*sequence, std::span(tokens).subspan(kTinyLongAfter), 1), last_rows(expected, 1), 1e-5F));
}

TEST_F(CpuModel, TakesEmbeddingsAndPositionsOnSeveralAxes) {
  Window window = Window::of_text(tokens);
  for (Position& position : window.positions) position = {position[0] / 9, position[0] / 3 % 3, position[0] % 3};
  const NamedRows embeddings = {{kEmbeddings, evaluate_plainly(mixed, mixed.nodes[0], {}, window)}};
  const Tokens placeholders(tokens.size(), 0);
  const auto model = make_cpu_model(mixed, pool, {.chunk = 8, .float_activations = true});
  EXPECT_TRUE(close_to(model->start(kContext)->forward({placeholders, 26, &embeddings, window.positions}),
                       evaluate_plainly(mixed, window).values, 1e-5F));
}

TEST_F(CpuModel, SequencesRunSideBySide) {
  const auto model = make_cpu_model(mixed, pool, {.chunk = 2});
  std::vector<float> other;
  std::thread thread([&] { other = all_logits(*model, tiny_tokens(26, 2)); });
  const std::vector<float> own = all_logits(*model, tokens);
  thread.join();
  EXPECT_TRUE(same_bits(own, all_logits(*model, tokens)));
  EXPECT_TRUE(same_bits(other, all_logits(*model, tiny_tokens(26, 2))));
}

TEST_F(CpuModel, TheProfileShowsThatUnwantedWorkIsSkipped) {
  CpuProfile profile;
  const auto model = make_cpu_model(mixed, pool, {.profile = &profile});
  const auto sequence = model->start(kContext);
  run(*sequence, tokens, 0);
  EXPECT_GT(profile.linear.multiply_adds, 0);
  EXPECT_EQ(profile.attention.calls, 3);
  EXPECT_EQ(profile.head.calls, 0);
  EXPECT_EQ(profile.experts.bytes, 0);

  run(*sequence, tokens, 1);
  const int hidden = mixed.hidden_size();
  EXPECT_EQ(profile.head.multiply_adds, hidden * (hidden + kTinyVocabulary));
  EXPECT_EQ(profile.experts.multiply_adds, 2 * 3 * hidden * kTinyInner);
}

TEST_F(CpuModel, RefusesWhatCannotRun) {
  EXPECT_THAT(error_of([&] { make_cpu_model(mixed, pool)->start(0); }), HasSubstr("a context of 0"));
  EXPECT_THAT(error_of([&] { make_cpu_model(mixed, pool, {.chunk = -1}); }), HasSubstr("-1 rows"));
  mixed.weights[0].data.data = {};
  EXPECT_THAT(error_of([&] { make_cpu_model(mixed, pool); }), HasSubstr("has 0 bytes"));
}

TEST_F(CpuModel, EvaluateGivesEachNodeItsPlainValue) {
  const Graph graph = tiny_graph(kEveryWay, true);
  const Window window = Window::of_text(tokens);
  ThreadPool single(1);
  std::vector<Matrix> values(graph.size());
  for (ValueId id = 0; id < graph.size(); ++id) {
    const Node& node = graph.nodes[id];
    Operands inputs;
    for (const ValueId input : node.inputs) inputs.push_back(&values[input]);
    values[id] = evaluate_plainly(graph, node, inputs, window);
    const Matrix found = evaluate(graph, node, inputs, window, pool);
    EXPECT_TRUE(close_to(found.values, values[id].values, 2e-6F)) << name_of(node.op);
    EXPECT_TRUE(same_bits(evaluate(graph, node, inputs, window, single).values, found.values)) << name_of(node.op);
  }
}

}  // namespace
}  // namespace hexlm::test
