#ifdef __aarch64__

#include "cpu/kernels/dot_products.hpp"
#include "cpu/kernels/dotprod/vectors.hpp"
#include "cpu/kernels/integer_kernels.hpp"
#include "cpu/kernels/tables.hpp"

namespace hexlm::cpu {
namespace {

/// The first or the second half of each, side by side.
template <class Vector>
HEXLM_INLINE Vector halves(Vector a, Vector b, int which) {
  const auto left = bits_as<uint64x2_t>(a);
  const auto right = bits_as<uint64x2_t>(b);
  return bits_as<Vector>(which == 0 ? vzip1q_u64(left, right) : vzip2q_u64(left, right));
}

/// smmla multiplies 2 rows by 2 channels over 8 inputs: twice the work of sdot, which still serves a single row.
struct I8mm : DotProducts<DotprodVectors> {
  static constexpr int kSteps = kGroup / 8;
  static constexpr int kChannelPairs = kChannels / 2;

  struct Paired {
    int8x16_t weights[kSteps][kChannelPairs];
  };
  template <int kBlock>
  using Unpacked = Paired;

  template <int kBlock>
  HEXLM_INLINE static void unpack(const GroupLines<I8mm, kBlock>& lines, Paired& unpacked) {
    HEXLM_UNROLL
    for (int part = 0; part < kParts; ++part) {
      HEXLM_UNROLL
      for (int step = 0; step < kSteps; ++step) {
        const Words first = expand(lines, 2 * step, part);
        const Words second = expand(lines, 2 * step + 1, part);
        unpacked.weights[step][2 * part] = bits_as<int8x16_t>(vzip1q_u32(first, second));
        unpacked.weights[step][2 * part + 1] = bits_as<int8x16_t>(vzip2q_u32(first, second));
      }
    }
  }

  template <int kRows>
  HEXLM_INLINE static void multiply(const Paired* tile, const InputGroup* x, size_t stride,
                                    Ints (&sums)[kRows][kParts]) {
    constexpr int kRowPairs = (kRows + 1) / 2;  // a lone row pairs with itself
    Ints squares[kRowPairs][kChannelPairs] = {};
    HEXLM_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      int8x16_t inputs[kRowPairs];
      HEXLM_UNROLL
      for (int pair = 0; pair < kRowPairs; ++pair) {
        const int first = step / 2 * kSmallBlock;
        inputs[pair] = halves(load_inputs(x[2 * pair * stride].values + first),
                              load_inputs(x[lesser(2 * pair + 1, kRows - 1) * stride].values + first), step % 2);
      }
      // Each weight serves all rows while it is in a register. The other way round, loads would be the limit.
      HEXLM_UNROLL
      for (int i = 0; i < kChannelPairs; ++i) {
        HEXLM_UNROLL
        for (int pair = 0; pair < kRowPairs; ++pair)
          squares[pair][i] = vmmlaq_s32(squares[pair][i], inputs[pair], tile->weights[step][i]);
      }
    }
    HEXLM_UNROLL
    for (int row = 0; row < kRows; ++row) {
      HEXLM_UNROLL
      for (int part = 0; part < kParts; ++part) {
        sums[row][part] = halves(squares[row / 2][2 * part], squares[row / 2][2 * part + 1], row % 2);
      }
    }
  }

  static constexpr int kPeakProducts = 2 * 2 * 8;
  HEXLM_INLINE static Ints peak_step(Ints sums) {
    return vmmlaq_s32(sums, bits_as<int8x16_t>(sums), bits_as<int8x16_t>(sums));
  }
};

/// The low and the high bytes are smmla's two rows.
struct I8mmArithmetic : SplitArithmetic {
  struct Sums {
    Ints first;  // of two columns each
    Ints second;
  };
  static constexpr int kSumRows = 6;
  static constexpr int kMostSums = 12;

  HEXLM_INLINE static Sums add_run(Sums sums, const int16_t* a, const int8_t* b) {
    const auto inputs = load<int8x16_t>(a);
    return {vmmlaq_s32(sums.first, inputs, load_inputs(b)), vmmlaq_s32(sums.second, inputs, load_inputs(b + 2 * kRun))};
  }

  HEXLM_INLINE static Ints total(Sums sums) {
    return halves(sums.first, sums.second, 0) + halves(sums.first, sums.second, 1) * 256;
  }
};

}  // namespace

constinit const IntegerKernels kI8mmIntegers = integer_kernels<I8mm, I8mmArithmetic>();

}  // namespace hexlm::cpu

#endif
