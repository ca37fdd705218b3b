#include "quant/rounding/fit.hpp"

#include <numeric>

#include "cpu/int8_columns.hpp"
#include "quant/math/algebra.hpp"
#include "quant/rounding/couplings.hpp"
#include "support/models.hpp"

namespace hexlm::test {
namespace {

TEST(Int8Columns, ProductsAreThoseOfFloatsInAnyShape) {
  for (const auto& [rows, left, right] : {std::array{1, 1, 1}, {0, 5, 3}, {67, 129, 17}, {200, 33, 260}}) {
    Matrix a = noise(rows, left, 1);
    for (int row = 0; row < rows; ++row) a.row(row)[0] *= 1e4F;  // must cost the other columns nothing
    const Matrix b = noise(rows, right, 2);
    const Int8Columns of_a(a);
    const Int8Columns of_b(b);
    Matrix cross(left, right);
    Matrix gram(left, left);
    add_column_products(cross, {&of_a, 1}, {&of_b, 1}, shared_pool());
    add_column_gram(gram, {&of_a, 1}, shared_pool());
    const Matrix columns = transposed(a);
    const auto expect_row = [&](std::span<const float> found, int i, const Matrix& others) {
      for (int j = 0; j < std::ssize(found); ++j) {
        const double exact =
            std::inner_product(columns.row(i).begin(), columns.row(i).end(), others.row(j).begin(), 0.0);
        ASSERT_NEAR(found[j], exact, 0.01 * length_of(columns.row(i)) * length_of(others.row(j))) << i << " " << j;
      }
    };
    for (int i = 0; i < left; ++i) {
      expect_row(cross.row(i), i, transposed(b));
      expect_row(gram.row(i).first(i + 1), i, columns);
    }
  }
}

TEST(Int8Columns, ANaNReachesTheProduct) {
  Matrix x = noise(9, 3, 1);
  x.row(4)[1] = NAN;
  const Int8Columns columns(x);
  Matrix gram(3, 3);
  add_column_gram(gram, {&columns, 1}, shared_pool());
  EXPECT_TRUE(std::isnan(gram.row(1)[1]));
}

/// The share of a linear function that a fit does not find.
double share_missed(const std::function<Matrix(int window)>& inputs_of) {
  const Matrix function = noise(8, 32, 99);
  const auto examples_of = [&](int window, ThreadPool& pool) {
    const Matrix inputs = inputs_of(window);
    return Examples{inputs, product(inputs, function, &pool)};
  };
  Progress progress(Reporter::silent(), "", 0);
  const Fit fit = solve(sum_moments(8, 32, 8, examples_of, shared_pool(), progress), 8 * 256, shared_pool());
  Matrix missed = product(function, fit.upper, nullptr);
  const double all = inner_product(missed, missed);
  add_scaled(missed, fit.offsets, -1);
  return inner_product(missed, missed) / all;
}

TEST(Fit, FindsMostOfALinearFunction) {
  EXPECT_LT(share_missed([](int window) { return noise(256, 32, window); }), 0.1);
}

TEST(Fit, ALoudRowLeavesTheOthersTheirDigits) {
  const auto examples_of = [](int window, ThreadPool& /*pool*/) {
    Examples examples = {noise(64, 16, window), noise(64, 4, 9)};
    examples.weigh(0, 1e8);
    return examples;
  };
  Progress progress(Reporter::silent(), "", 0);
  const Moments moments = sum_moments(2, 16, 4, examples_of, shared_pool(), progress);
  EXPECT_EQ(moments.loud[0].inputs.rows + moments.loud[1].inputs.rows, 2);
  EXPECT_NEAR(median_diagonal(moments.gram), 2 * 63, 20);
}

Couplings couplings_of(const std::function<Matrix(int window)>& rows_in) {
  CouplingEstimator estimator;
  for (int window = 0; window < 4; ++window) estimator.add(rows_in(window), window, shared_pool());
  return estimator.finish(shared_pool());
}

TEST(Couplings, ChanceIsNotBelieved) {
  const Couplings found = couplings_of([](int window) {
    Matrix rows = noise(64, 128, window);
    for (float& value : rows.row(5)) value *= 100;
    return rows;
  });
  EXPECT_TRUE(found.blocks.empty());
  EXPECT_EQ(found.loss_left, 1);
}

TEST(Couplings, ChannelsThatGoTogetherAreFound) {
  const Matrix mixtures = noise(700, 8, 99);
  const Couplings found = couplings_of([&](int window) { return product(noise(64, 8, window), mixtures, nullptr); });
  ASSERT_EQ(found.blocks.size(), 2);
  EXPECT_EQ(found.blocks[0].rows.size() + found.blocks[1].rows.size(), 700);
  EXPECT_LT(found.loss_left, 0.2);
}

}  // namespace
}  // namespace hexlm::test
