#ifdef __x86_64__

#include "cpu/kernels/avx2/nibble_products.hpp"
#include "cpu/kernels/avx2/pair_arithmetic.hpp"
#include "cpu/kernels/avx512/vectors.hpp"
#include "cpu/kernels/float_kernels.hpp"
#include "cpu/kernels/integer_kernels.hpp"
#include "cpu/kernels/tables.hpp"

namespace hexlm::cpu {
namespace {

struct Avx512 : Avx512Vectors {
  static constexpr int kTileRows = 6;  // 12 accumulators and their totals, 2 weights, an input, and products in flight

  HEXLM_INLINE static Shorts pmaddubsw(Words unsigned_bytes, Words signed_bytes) {
    return bits_as<Shorts>(_mm512_maddubs_epi16(raw(unsigned_bytes), raw(signed_bytes)));
  }

  HEXLM_INLINE static Ints pmaddwd(Shorts a, Words b) { return bits_as<Ints>(_mm512_madd_epi16(raw(a), raw(b))); }

  HEXLM_INLINE static Ints dpwssd(Ints sums, Ints a, Words b) { return sums + pmaddwd(bits_as<Shorts>(a), b); }

  HEXLM_INLINE static Words join_halves(Words low, Words high) { return (low & 0xFFFF) | (high & 0xFFFF0000); }
};

}  // namespace

constinit const FloatKernels kAvx512Floats = float_kernels<Avx512Vectors>();
constinit const IntegerKernels kAvx512Integers = integer_kernels<NibbleProducts<Avx512>, PairArithmetic<Avx512>>();

}  // namespace hexlm::cpu

#endif
