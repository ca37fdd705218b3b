#include "quant/passes/passes.hpp"

#include "graph/print.hpp"
#include "package/documents.hpp"
#include "support/stateful.hpp"
#include "verify/scoring/score.hpp"

namespace hexlm::test {
namespace {

class PipelineTest : public ::testing::Test {
 protected:
  Graph run(const Graph& graph, const std::string& fingerprint = "same") {
    Journal journal(folder / "journal", fingerprint, reporter);
    journal.seconds_at_risk = 0;
    return quantize_graph(graph, job, WeightStore(folder.path()), journal, shared_pool(), reporter);
  }

  /// Returns whether the run was cut short.
  bool interrupt(const Graph& graph, int checks) {
    reporter.checks_left = checks;
    bool interrupted = false;
    try {
      run(graph);
    } catch (const Error& error) {
      interrupted = error.kind() == ErrorKind::Cancelled;
    }
    reporter.checks_left = INT32_MAX;
    return interrupted;
  }

  static std::string contents(const Graph& graph) {
    TensorMap tensors;
    for (const Weight& weight : graph.weights) tensors[weight.name] = weight.data;
    return hash_tensors(tensors) + hash_bytes(std::as_bytes(std::span<const char>(format_document(graph))));
  }

  static void edit(Graph& graph, const std::string& name, const std::function<void(Matrix&)>& change) {
    Weight& weight = *std::ranges::find(graph.weights, name, &Weight::name);
    Matrix values = weight.to_matrix();
    change(values);
    weight = float_weight(name, values);
  }

  Attribution attribute(const Graph& quantized, const Graph& original) {
    Exercise exercise{random_tokens(64, 9)};
    for (int row = 1; row < 64; ++row) exercise.scored.push_back(row);
    return attribute_divergence(quantized, original, {&exercise, 1}, WeightStore(folder.path()), shared_pool(),
                                reporter);
  }

  TempDir folder;
  TestReporter reporter;
  QuantizeJob job = {.recipe = Recipe::named("w4a16"),
                     .method = Method::Gptq,
                     .windows = {Window::of_text(random_tokens(60, 1)), Window::of_text(random_tokens(40, 2))}};
};

TEST_F(PipelineTest, ARunThatEndsAtAnyPointResumesToTheSameBytes) {
  for (const char* name : {"llama", "phimoe"}) {
    const Graph graph = tiny_model(name);
    const std::string expected = contents(run(graph, name));
    for (int checks = 10; fs::remove_all(folder / "journal"), interrupt(graph, checks); checks += 13)
      EXPECT_EQ(contents(run(graph)), expected) << name << " after " << checks;
  }
}

TEST_F(PipelineTest, ValuesThatLaterLayersReadAreFittedAndResumed) {
  const Graph graph = stateful_model();
  const Graph fitted = run(graph, "whole");
  for (int checks = 10; fs::remove_all(folder / "journal"), interrupt(graph, checks); checks += 29)
    EXPECT_EQ(contents(run(graph)), contents(fitted)) << checks;
  Graph nearest = graph;
  round_to_nearest(nearest, job.recipe.formats(nearest), shared_pool(), reporter);
  EXPECT_LT(attribute(fitted, graph).kl, attribute(nearest, graph).kl);
}

TEST_F(PipelineTest, ResumingDoesNotRoundAgain) {
  const Graph graph = tiny_model("llama");
  const Graph first = run(graph);
  job.windows[0] = Window::of_text(random_tokens(60, 3));
  const auto query_bytes = [](const Graph& result) {
    return std::ranges::find(result.weights, "model.layers.1.self_attn.q_proj.weight", &Weight::name)->data.data.text();
  };
  EXPECT_TRUE(query_bytes(run(graph)) == query_bytes(first));
  EXPECT_FALSE(query_bytes(run(graph, "other")) == query_bytes(first));
  EXPECT_THAT(reporter.notes, ElementsAre(HasSubstr("resuming"), HasSubstr("had other inputs")));
}

TEST_F(PipelineTest, ADamagedJournalIsNotUsed) {
  const Graph graph = tiny_model("llama");
  const std::string expected = contents(run(graph));
  const fs::path file = folder / "journal/same/layer0.safetensors";
  std::string bytes = read_file(file);
  bytes[bytes.size() / 2] ^= 1;
  write_file(file, bytes);
  EXPECT_EQ(contents(run(graph)), expected);
  EXPECT_THAT(reporter.notes, ElementsAre(HasSubstr("layer0.safetensors of the unfinished run is damaged")));
}

TEST_F(PipelineTest, ZerosAndOneRepeatedTokenGiveSoundWeights) {
  Graph graph = tiny_model("qwen3");
  for (const char* name : {"model.layers.0.mlp.up_proj.weight", "model.layers.0.self_attn.k_proj.weight"})
    edit(graph, name, [](Matrix& values) { std::ranges::fill(values.row(1), 0); });
  edit(graph, "model.layers.1.mlp.gate_proj.weight", [](Matrix& values) { std::ranges::fill(values.values, 0); });
  job.windows = {Window::of_text(Tokens(64, 7))};
  const Graph quantized = run(graph);
  Graph nearest = graph;
  round_to_nearest(nearest, job.recipe.formats(nearest), shared_pool(), reporter);
  EXPECT_LT(attribute(quantized, graph).kl, 2 * attribute(nearest, graph).kl);
}

TEST_F(PipelineTest, AnOutlierKeepsItsLinearAt16Bits) {
  Graph graph = tiny_model("llama");
  job.method = Method::Nearest;
  job.recipe = Recipe::named("w8a8");
  job.recipe.keep_16_bits = {"layers.0.self_attn.q_proj"};
  const auto kept = [&] {
    const Graph quantized = run(graph);
    return names_of(quantized, kept_at_16_bits(quantized));
  };
  EXPECT_THAT(kept(), ElementsAre("model.layers.0.self_attn.q_proj", "lm_head"));
  // Nothing reads this channel, so only the ranges on its way feel it.
  edit(graph, "model.layers.1.mlp.down_proj.weight", [](Matrix& values) {
    for (int row = 0; row < values.rows; ++row) values.row(row)[0] = 0;
  });
  edit(graph, "model.layers.1.mlp.up_proj.weight", [](Matrix& values) { std::ranges::fill(values.row(0), 30); });
  EXPECT_THAT(kept(), ElementsAre("model.layers.0.self_attn.q_proj", "model.layers.1.mlp.up_proj",
                                  "model.layers.1.mlp.down_proj", "lm_head"));
}

TEST_F(PipelineTest, TheTensorsPartsAddUpToTheDivergence) {
  for (const char* name : {"llama", "qwen3", "phi3"}) {
    const Graph graph = tiny_model(name);
    const Attribution attribution = attribute(run(graph, name), graph);
    double sum = 0;
    for (const Blame& blame : attribution.tensors) sum += blame.kl;
    EXPECT_NEAR(sum, attribution.kl, 0.2 * attribution.kl) << name;
  }
}

TEST_F(PipelineTest, TheOnlyCoarseTensorGetsTheBlame) {
  const Graph graph = tiny_model("llama");
  job.recipe = Recipe::named("w8a16");
  for (const std::string name : {"layers.0.mlp.gate_proj", "layers.1.mlp.up_proj", "layers.1.self_attn.v_proj"}) {
    job.recipe.overrides = {{name, WeightFormat::Lpbq32}};
    const Attribution attribution = attribute(run(graph, name), graph);
    EXPECT_THAT(attribution.tensors[0].tensor, HasSubstr(name));
    EXPECT_GT(attribution.tensors[0].kl, 3 * attribution.tensors[1].kl);
  }
}

TEST_F(PipelineTest, AnotherModelIsNoReference) {
  EXPECT_THAT(error_of([&] { attribute(run(tiny_model("llama")), tiny_model("qwen2")); }),
              HasSubstr("not quantized from this reference"));
}

}  // namespace
}  // namespace hexlm::test
