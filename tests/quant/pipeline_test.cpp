#include "quant/passes/passes.hpp"

#include "graph/print.hpp"
#include "package/documents.hpp"
#include "quant/math/algebra.hpp"
#include "quant/math/walk.hpp"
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

  /// Of a node's output in the first layer, on the calibration text: for each row, the error's share of its length.
  std::vector<float> errors_at(const Graph& quantized, Graph original, const std::function<bool(const Node&)>& is_it) {
    const Journal journal(folder / "unused", "", reporter);
    original = quantize_graph(original, job, WeightStore(folder.path()), journal, shared_pool(), reporter, Pass::Rotate,
                              Pass::Balance);
    const auto id = static_cast<ValueId>(std::ranges::find_if(original.nodes, is_it) - original.nodes.begin());
    const auto output_of = [&](const Graph& graph) {
      Walker walker{&graph, &job.windows.front()};
      walker.run_up_to(id + 1, shared_pool());
      return walker[id];
    };
    const Matrix expected = output_of(original);
    Matrix error = output_of(quantized);
    add_scaled(error, expected, -1);
    std::vector<float> shares = row_lengths(error);
    for (int row = 0; row < error.rows; ++row) shares[row] /= length_of(expected.row(row));
    return shares;
  }

  void calibrate_on_much_text() {
    job.windows.clear();
    for (int seed = 0; seed < 16; ++seed) job.windows.push_back(Window::of_text(random_tokens(96, seed)));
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

TEST_F(PipelineTest, TheValuesOfASinkAreRoundedWithTheMostCare) {
  constexpr Token kSink = 310;
  constexpr int kRow = 7;
  Graph graph = tiny_model("llama");
  edit(graph, "model.embed_tokens.weight", [](Matrix& values) {
    for (float& value : values.row(kSink)) value *= 100;
  });
  job.recipe.budget = 0;
  for (Window& window : job.windows) window.tokens[kRow] = kSink;
  const std::vector<float> errors =
      errors_at(run(graph), graph, [](const Node& node) { return node.name.ends_with("v_proj"); });
  EXPECT_LT(errors[kRow], median_of(errors) / 3);
}

TEST_F(PipelineTest, ExpertsMakeUpForTheErrorsBeforeThem) {
  const Graph graph = tiny_model("phimoe");
  calibrate_on_much_text();
  const auto is_next_layer = [](const Node& node) { return node.layer == 1; };
  job.recipe = Recipe::named(R"({"weights": "float", "budget": 0, "overrides": {"layers.0.self_attn": "lpbq16"}})");
  const float alone = median_of(errors_at(run(graph, "float"), graph, is_next_layer));
  job.recipe.overrides.push_back({"layers.0.*experts", WeightFormat::Int8});
  EXPECT_LT(median_of(errors_at(run(graph, "fitted"), graph, is_next_layer)), alone);
}

TEST_F(PipelineTest, TheBudgetGoesToAnExpertThatNeedsIt) {
  const std::string expert = "model.layers.1.block_sparse_moe.experts.2.";
  Graph graph = tiny_model("phimoe");
  edit(graph, expert + "w2.weight", [](Matrix& values) {
    for (float& value : values.values) value *= 8;
  });
  std::vector<std::string> widened;
  for (const Weight& weight : run(graph).weights) {
    if (weight.format == WeightFormat::Int8 && weight.name.find("experts") != std::string::npos)
      widened.push_back(weight.name);
  }
  EXPECT_FALSE(widened.empty());
  EXPECT_THAT(widened, ::testing::Each(HasSubstr(expert)));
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
