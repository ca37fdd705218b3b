#ifdef __aarch64__

#include "cpu/kernels/dot_products.hpp"
#include "cpu/kernels/float_kernels.hpp"
#include "cpu/kernels/integer_kernels.hpp"
#include "cpu/kernels/neon/vectors.hpp"
#include "cpu/kernels/tables.hpp"

namespace hexlm::cpu {
namespace {

struct Neon : NeonVectors {
  static constexpr int kTileRows = 2;  // the products in flight take the other registers

  /// Products are widened before any are added, as two of -128 * -128 would overflow int16.
  HEXLM_INLINE static Ints add_products(Ints sums, Words weights, int8x16_t inputs, int quad) {
    const auto four = bits_as<int8x16_t>(vdupq_n_s32(bits_as<Ints>(inputs)[quad]));
    const auto bytes = bits_as<int8x16_t>(weights);
    const int16x8_t low = vmull_s8(vget_low_s8(bytes), vget_low_s8(four));
    const int16x8_t high = vmull_high_s8(bytes, four);
    const auto even = bits_as<int16x8_t>(vuzp1q_s32(bits_as<Ints>(low), bits_as<Ints>(high)));
    const auto odd = bits_as<int16x8_t>(vuzp2q_s32(bits_as<Ints>(low), bits_as<Ints>(high)));
    return vpadalq_s16(vpadalq_s16(sums, even), odd);
  }
};

struct NeonArithmetic : WideArithmetic<NeonVectors> {
  struct Sums {
    Ints of_column[kLanes];
  };
  static constexpr int kSumRows = 6;
  static constexpr int kMostSums = 6;

  HEXLM_INLINE static void store_wide(int16_t* target, const Ints (&values)[kWidthStep / kLanes]) {
    HEXLM_UNROLL
    for (int run = 0; run < kWidthStep / kRun; ++run)
      store(target + run * kRun, vmovn_high_s32(vmovn_s32(values[2 * run]), values[2 * run + 1]));
  }

  HEXLM_INLINE static Sums add_run(Sums sums, const int16_t* a, const int8_t* b) {
    const auto inputs = load<int16x8_t>(a);
    HEXLM_UNROLL
    for (int column = 0; column < kLanes; ++column) {
      const int16x8_t run = vmovl_s8(load<int8x8_t>(b + column * kRun));
      Ints& own = sums.of_column[column];
      own = vmlal_high_s16(vmlal_s16(own, vget_low_s16(inputs), vget_low_s16(run)), inputs, run);
    }
    return sums;
  }

  HEXLM_INLINE static Ints total(Sums sums) {
    const auto& [a, b, c, d] = sums.of_column;
    return vpaddq_s32(vpaddq_s32(a, b), vpaddq_s32(c, d));
  }
};

}  // namespace

constinit const FloatKernels kNeonFloats = float_kernels<NeonVectors>();
constinit const IntegerKernels kNeonIntegers = integer_kernels<DotProducts<Neon>, NeonArithmetic>();

}  // namespace hexlm::cpu

#endif
