#ifdef __aarch64__

#include "cpu/kernels/dot_products.hpp"
#include "cpu/kernels/dotprod/vectors.hpp"
#include "cpu/kernels/integer_kernels.hpp"
#include "cpu/kernels/tables.hpp"

namespace hexlm::cpu {
namespace {

struct DotprodArithmetic : SplitArithmetic {
  struct Sums {
    Ints of[2][2];  // by low and high bytes, and by pairs of columns
  };
  static constexpr int kSumRows = 3;
  static constexpr int kMostSums = 6;

  HEXLM_INLINE static Sums add_run(Sums sums, const int16_t* a, const int8_t* b) {
    HEXLM_UNROLL
    for (int half = 0; half < 2; ++half) {
      const auto inputs = bits_as<int8x16_t>(vdupq_n_u64(load<uint64_t>(a + half * kRun / 2)));
      HEXLM_UNROLL
      for (int pair = 0; pair < 2; ++pair)
        sums.of[half][pair] = vdotq_s32(sums.of[half][pair], inputs, load_inputs(b + 2 * pair * kRun));
    }
    return sums;
  }

  HEXLM_INLINE static Ints total(Sums sums) {
    const auto& [low, high] = sums.of;
    return vpaddq_s32(low[0], low[1]) + vpaddq_s32(high[0], high[1]) * 256;
  }
};

}  // namespace

constinit const IntegerKernels kDotprodIntegers = integer_kernels<DotProducts<DotprodVectors>, DotprodArithmetic>();

}  // namespace hexlm::cpu

#endif
