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

}  // namespace

constinit const FloatKernels kNeonFloats = float_kernels<NeonVectors>();
constinit const IntegerKernels kNeonIntegers = integer_kernels<DotProducts<Neon>>();

}  // namespace hexlm::cpu

#endif
