#include <cmath>

#include "support/models.hpp"

namespace hexlm::test {
namespace {

Matrix gaussian_matrix(int rows, int columns, uint32_t seed) {
  Matrix matrix(rows, columns);
  matrix.values = random_floats(matrix.values.size(), seed);
  return matrix;
}

TEST(Nearest, HasTheErrorOfItsBits) {
  const Matrix original = gaussian_matrix(20, 200, 1);
  for (const auto& [format, most] :
       {std::pair(WeightFormat::Int8, 0.008), {WeightFormat::Lpbq16, 0.09}, {WeightFormat::Lpbq32, 0.1}}) {
    const Matrix rounded = round_to_nearest(float_weight("w", original), format).to_matrix();
    double squares = 0;
    for (size_t i = 0; i < rounded.values.size(); ++i) squares += std::pow(rounded.values[i] - original.values[i], 2);
    EXPECT_LT(std::sqrt(squares / rounded.values.size()), most) << name_of(format);
  }
}

TEST(Nearest, DeadChannelsStayZeroWithAScaleThatTheHtpTakes) {
  Matrix original = gaussian_matrix(3, 32, 1);
  std::ranges::fill(original.row(1), 0);
  std::ranges::fill(original.row(2), 1e-30);
  const Weight rounded = round_to_nearest(float_weight("w", original), WeightFormat::Lpbq16);
  EXPECT_THAT(rounded.channel_scales(), ::testing::Each(rounded.channel_scales()[0]));
  EXPECT_EQ(rounded.to_matrix().row(1)[0], 0);
  EXPECT_THAT(round_to_nearest(float_weight("w", Matrix(2, 32)), WeightFormat::Int8).channel_scales(),
              ElementsAre(1, 1));
}

TEST(Recipe, OverridesByNameAndRefusesOneThatMatchesNothing) {
  const TempDir folder;
  const Graph graph = tiny_model("phimoe");
  write_file(folder / "r.json", R"({"weights": "lpbq32", "overrides": {"layers.1.*v_proj": "int8"}})");
  const std::vector<WeightFormat> formats = Recipe::named(folder / "r.json").formats(graph);
  const auto format_of = [&](const std::string& name) {
    return formats.at(std::ranges::find(graph.weights, name, &Weight::name) - graph.weights.begin());
  };
  EXPECT_EQ(format_of("model.layers.0.self_attn.v_proj.weight"), WeightFormat::Lpbq32);
  EXPECT_EQ(format_of("model.layers.1.self_attn.v_proj.weight"), WeightFormat::Int8);
  EXPECT_EQ(format_of("model.layers.1.self_attn.v_proj.bias"), WeightFormat::Float);
  EXPECT_EQ(format_of("model.layers.0.block_sparse_moe.gate.weight"), WeightFormat::Int8);
  EXPECT_EQ(format_of("lm_head.weight"), WeightFormat::Int8);

  write_file(folder / "r.json", R"({"overrides": {"value_proj": "int8"}})");
  EXPECT_THAT(error_of([&] { Recipe::named(folder / "r.json").check_patterns(graph); }),
              HasSubstr("\"value_proj\" matches no matrix"));
}

}  // namespace
}  // namespace hexlm::test
