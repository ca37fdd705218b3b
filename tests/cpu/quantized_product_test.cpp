#include <cmath>
#include <random>

#include "cpu/blocks.hpp"
#include "cpu/linear.hpp"
#include "harness.hpp"

namespace hexlm::test {
namespace {

using cpu::InputGroup;
using cpu::kGroup;

constexpr int kBlocks[] = {0, 16, 32};

struct ProductShape {
  int rows;
  int channels;
  int columns;
};

// Every register tile, ragged tiles and groups, a short last span, several panels, and several bands of rows.
constexpr ProductShape kProductShapes[] = {{1, 1, 1},   {1, 37, 330}, {1, 150, 64},  {2, 16, 64}, {3, 33, 200},
                                           {7, 50, 70}, {15, 9, 321}, {19, 3, 1400}, {259, 2, 3}};

std::vector<int8_t> random_inputs(size_t count) {
  std::minstd_rand generator(count);
  std::vector<int8_t> values(count);
  for (int8_t& value : values) value = static_cast<int8_t>(generator() >> 8);
  return values;
}

/// The rows of x are `stride` apart.
std::vector<int32_t> plain_sums(const std::vector<int8_t>& x, size_t stride, const IntegerMatrix& w) {
  const int blocks = w.block == 0 ? 0 : ceil_div(w.columns, w.block);
  std::vector<int32_t> sums;
  for (size_t start = 0; start < x.size(); start += stride) {
    for (int channel = 0; channel < w.rows; ++channel) {
      int32_t& sum = sums.emplace_back();
      for (int i = 0; i < w.columns; ++i) {
        const int scale = w.block == 0 ? 1 : w.block_scales[channel * blocks + i / w.block];
        sum += x[start + i] * w.values[channel * w.columns + i] * scale;
      }
    }
  }
  return sums;
}

void expect_exact_sums(const std::vector<int8_t>& x, const IntegerMatrix& matrix) {
  const int rows = static_cast<int>(x.size()) / matrix.columns;
  SCOPED_TRACE(fmt::format("{} rows by [{}, {}], block {}", rows, matrix.rows, matrix.columns, matrix.block));
  const Weight weight = guarded(pack_weight("weight", matrix));
  const std::vector<int32_t> expected = plain_sums(x, matrix.columns, matrix);
  const int row_groups = cpu::groups_in(matrix.columns);
  const Guarded inputs(x);
  for_each_isa([&](const cpu::Kernels& kernels) {
    const Guarded<InputGroup> groups(rows * row_groups);
    for (int row = 0; row < rows; ++row) {
      kernels.integers.group_integers(inputs.data() + row * matrix.columns, matrix.columns,
                                      groups.data() + row * row_groups);
    }
    const Guarded<int32_t> sums(expected.size());
    kernels.integers.multiply_exactly(
        cpu::tile_product(groups.data(), weight, {0, rows}, {0, matrix.rows}, sums.data(), matrix.rows));
    EXPECT_EQ(sums.values(), expected);
  });
}

TEST(QuantizedProduct, SumsAreExactOnRaggedShapes) {
  for (const int block : kBlocks) {
    for (const auto [rows, channels, columns] : kProductShapes) {
      expect_exact_sums(random_inputs(rows * columns), random_integers(channels, columns, block, rows));
    }
  }
}

TEST(QuantizedProduct, SumsAreExactOnExtremeValues) {
  constexpr int kColumns = 5 * kGroup;
  for (const int block : kBlocks) {
    const int lowest = block == 0 ? -128 : -8;
    IntegerMatrix matrix = random_integers(4, kColumns, block, 1);
    std::ranges::fill(matrix.block_scales, 16);
    for (int i = 0; i < kColumns; ++i) {
      matrix.values[i] = lowest;
      matrix.values[kColumns + i] = -lowest - 1;
      matrix.values[2 * kColumns + i] = i % 2 == 0 ? lowest : -lowest - 1;
      matrix.values[3 * kColumns + i] = -1;
    }
    for (const int rows : {1, 9}) {
      for (const int8_t input : {-128, 127}) expect_exact_sums(std::vector(rows * kColumns, input), matrix);
    }
  }
}

std::vector<float> quantized_product(const cpu::Kernels& kernels, const Matrix& x, const Weight& weight) {
  const int row_groups = cpu::groups_in(x.columns);
  const Guarded inputs(x.values);
  const Guarded<InputGroup> groups(x.rows * row_groups);
  for (int row = 0; row < x.rows; ++row) {
    kernels.integers.quantize(inputs.data() + row * x.columns, x.columns, groups.data() + row * row_groups);
  }
  const Guarded<float> out(x.rows * weight.rows);
  kernels.integers.multiply(
      cpu::tile_product(groups.data(), weight, {0, x.rows}, {0, weight.rows}, out.data(), weight.rows));
  return out.values();
}

/// Rounds each group of each row to 127 steps of its largest magnitude.
Matrix rounded(Matrix x) {
  for (int row = 0; row < x.rows; ++row) {
    for (int first = 0; first < x.columns; first += kGroup) {
      const std::span group = x.row(row).subspan(first, std::min(kGroup, x.columns - first));
      float peak = 0;
      for (const float value : group) peak = std::max(peak, std::abs(value));
      for (float& value : group) value = std::nearbyint(double{value} * (127 / peak)) * (peak / 127);
    }
  }
  return x;
}

TEST(QuantizedProduct, EqualsTheProductOfRoundedInputs) {
  for (const Kept kept : {Kept::Int8, Kept::Lpbq16, Kept::Lpbq32}) {
    for (const ProductShape shape : kProductShapes) {
      const Matrix x = random_matrix(shape.rows, shape.columns, 3);
      const Weight weight = random_weight(shape.channels, shape.columns, kept, 4);
      const std::vector<float> found =
          same_on_every_isa([&](const cpu::Kernels& kernels) { return quantized_product(kernels, x, weight); });
      EXPECT_TRUE(close_to(found, plain_product(rounded(x), weight.to_matrix()), 1e-6F));
    }
  }
}

TEST(QuantizedProduct, TakesZeroTinyAndHugeInputsAndPassesOnNan) {
  const Weight weight = random_weight(1, kGroup, Kept::Lpbq16, 1);
  Matrix x(4, kGroup);
  x.row(1)[5] = 1e-42F;
  x.row(2)[5] = -1e30F;
  x.row(3)[5] = NAN;
  const float huge = -1e30F * weight.to_matrix().values[5];
  for_each_isa([&](const cpu::Kernels& kernels) {
    EXPECT_THAT(quantized_product(kernels, x, weight), ElementsAre(0, 0, ::testing::FloatEq(huge), ::testing::IsNan()));
  });
}

TEST(MultiplyIntegers, SharesExactSumsOutToThreads) {
  ThreadPool pool(3);
  const IntegerMatrix matrix = random_integers(100, 10, 16, 1);
  const std::vector<int8_t> x = random_inputs(260 * kGroup);
  std::vector<int32_t> sums(260 * 100);
  multiply_integers(x, pack_weight("weight", matrix), sums, pool);
  EXPECT_EQ(sums, plain_sums(x, kGroup, matrix));
}

TEST(MultiplyIntegers, RefusesFloatsAndWrongSizes) {
  ThreadPool pool(1);
  const std::vector<int8_t> x(kGroup);
  std::vector<int32_t> sums(3);
  const auto error_with = [&](const Weight& w) { return error_of([&] { multiply_integers(x, w, sums, pool); }); };
  EXPECT_THAT(error_with(random_weight(3, kGroup, Kept::F32, 1)), HasSubstr("need integers"));
  EXPECT_THAT(error_with(random_weight(4, kGroup, Kept::Int8, 1)), HasSubstr("64 inputs and 3 sums"));
}

}  // namespace
}  // namespace hexlm::test
