#include "cpu/linear.hpp"
#include "harness.hpp"

namespace hexlm::test {
namespace {

std::vector<float> float_product(const cpu::Kernels& kernels, const Matrix& x, const Weight& weight) {
  ThreadPool pool(1);
  const Guarded inputs(x.values);
  const Guarded<float> out(x.rows * weight.rows);
  const cpu::Projection projection = {&weight, nullptr, {out.data(), x.rows, weight.rows, size_t(weight.rows)}};
  cpu::project({kernels, pool}, {{inputs.data(), x.rows, x.columns, size_t(x.columns)}}, {&projection, 1});
  return out.values();
}

TEST(FloatProduct, ReadsEveryStorageOnRaggedShapes) {
  constexpr int kShapes[][3] = {{1, 2, 1},   {1, 70, 37}, {2, 65, 16}, {3, 33, 20},
                                {4, 17, 64}, {5, 9, 530}, {13, 270, 5}};
  for (const Kept kept : kEveryWay) {
    for (const auto& [rows, channels, depth] : kShapes) {
      SCOPED_TRACE(fmt::format("{} rows by [{}, {}], storage {}", rows, channels, depth, static_cast<int>(kept)));
      const Matrix x = random_matrix(rows, depth, 1);
      const Weight weight = random_weight(channels, depth, kept, 2);
      const std::vector<float> found =
          same_on_every_isa([&](const cpu::Kernels& kernels) { return float_product(kernels, x, weight); });
      EXPECT_TRUE(close_to(found, plain_product(x, weight.to_matrix()), 2e-6F));
    }
  }
}

TEST(MultiplyFloats, GivesTheSameBitsWithAnyThreads) {
  const Matrix a = random_matrix(261, 11, 1);
  const Matrix b = random_matrix(131, 11, 2);
  Matrix alone(a.rows, b.rows);
  multiply_floats(rows_of(a), rows_of(b), writable_rows_of(alone), nullptr);
  EXPECT_TRUE(close_to(alone.values, plain_product(a, b), 1e-6F));

  ThreadPool pool(3);
  Matrix shared(a.rows, b.rows);
  multiply_floats(rows_of(a), rows_of(b), writable_rows_of(shared), &pool);
  EXPECT_TRUE(same_bits(shared.values, alone.values));
}

TEST(MultiplyFloats, AccumulatesInsideLargerArrays) {
  const std::vector<float> a = {1, 2, 99, 3, 4, 99};
  const std::vector<float> b = {1, 10, 99, 99, 100, 1000};
  std::vector<float> out = {0.5F, 0.5F, 7, 0.5F, 0.5F, 7};
  multiply_floats({a.data(), 2, 2, 3}, {b.data(), 2, 2, 4}, {out.data(), 2, 2, 3}, nullptr, true);
  EXPECT_THAT(out, ElementsAre(21.5F, 2100.5F, 7, 43.5F, 4300.5F, 7));

  multiply_floats({a.data(), 2, 0, 3}, {b.data(), 2, 0, 4}, {out.data(), 2, 2, 3}, nullptr);
  EXPECT_THAT(out, ElementsAre(0, 0, 7, 0, 0, 7));
}

TEST(MultiplyFloats, RefusesShapesThatDoNotFit) {
  Matrix m(2, 3);
  EXPECT_THAT(error_of([&] { multiply_floats(rows_of(m), rows_of(m), writable_rows_of(m), nullptr); }),
              HasSubstr("does not give [2, 3]"));
}

}  // namespace
}  // namespace hexlm::test
