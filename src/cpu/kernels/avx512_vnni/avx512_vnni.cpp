#ifdef __x86_64__

#include "cpu/kernels/avx2/pair_arithmetic.hpp"
#include "cpu/kernels/avx512/vectors.hpp"
#include "cpu/kernels/avx_vnni/vnni.hpp"
#include "cpu/kernels/dot_products.hpp"
#include "cpu/kernels/integer_kernels.hpp"
#include "cpu/kernels/tables.hpp"

namespace hexlm::cpu {
namespace {

struct Avx512VnniVectors : Avx512Vectors {
  // 16 accumulators, fed by 10 loads: with two of each in a cycle, the multipliers are the limit.
  static constexpr int kPanelTiles = 2;
  static constexpr int kTileRows = 8;

  HEXLM_INLINE static Ints dpbusd(Ints sums, Words unsigned_bytes, Words signed_bytes) {
    return bits_as<Ints>(_mm512_dpbusd_epi32(raw(sums), raw(unsigned_bytes), raw(signed_bytes)));
  }

  HEXLM_INLINE static Ints dpwssd(Ints sums, Ints a, Words b) {
    return bits_as<Ints>(_mm512_dpwssd_epi32(raw(sums), raw(a), raw(b)));
  }
};

}  // namespace

constinit const IntegerKernels kAvx512VnniIntegers =
    integer_kernels<DotProducts<Vnni<Avx512VnniVectors>>, PairArithmetic<Avx512VnniVectors>>();

}  // namespace hexlm::cpu

#endif
