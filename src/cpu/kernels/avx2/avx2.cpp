#ifdef __x86_64__

#include "cpu/kernels/avx2/nibble_products.hpp"
#include "cpu/kernels/avx2/pair_arithmetic.hpp"
#include "cpu/kernels/avx2/vectors.hpp"
#include "cpu/kernels/float_kernels.hpp"
#include "cpu/kernels/integer_kernels.hpp"
#include "cpu/kernels/tables.hpp"

namespace hexlm::cpu {
namespace {

struct Avx2 : Avx2Vectors {
  static constexpr int kTileRows = 4;  // 8 accumulators, 2 weights, an input, and products in flight

  HEXLM_INLINE static Shorts pmaddubsw(Words unsigned_bytes, Words signed_bytes) {
    return bits_as<Shorts>(_mm256_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes)));
  }

  HEXLM_INLINE static Ints pmaddwd(Shorts a, Words b) { return bits_as<Ints>(_mm256_madd_epi16(raw(a), raw(b))); }

  HEXLM_INLINE static Ints dpwssd(Ints sums, Ints a, Words b) { return sums + pmaddwd(bits_as<Shorts>(a), b); }

  /// The low halves of one's lanes with the high halves of the other's.
  HEXLM_INLINE static Words join_halves(Words low, Words high) {
    return bits_as<Words>(_mm256_blend_epi16(raw(low), raw(high), 0xAA));
  }
};

}  // namespace

constinit const FloatKernels kAvx2Floats = float_kernels<Avx2Vectors>();
constinit const IntegerKernels kAvx2Integers = integer_kernels<NibbleProducts<Avx2>, PairArithmetic<Avx2>>();

}  // namespace hexlm::cpu

#endif
