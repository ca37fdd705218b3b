#ifdef __x86_64__

#include "cpu/kernels/avx2/pair_arithmetic.hpp"
#include "cpu/kernels/avx2/vectors.hpp"
#include "cpu/kernels/avx_vnni/vnni.hpp"
#include "cpu/kernels/dot_products.hpp"
#include "cpu/kernels/integer_kernels.hpp"
#include "cpu/kernels/tables.hpp"

namespace hexlm::cpu {
namespace {

struct AvxVnniVectors : Avx2Vectors {
  // 12 accumulators hide a latency of 5 on two pipes, and leave room for 2 weights and an input.
  static constexpr int kPanelTiles = 1;
  static constexpr int kTileRows = 6;

  HEXLM_INLINE static Ints dpbusd(Ints sums, Words unsigned_bytes, Words signed_bytes) {
    return bits_as<Ints>(_mm256_dpbusd_avx_epi32(raw(sums), raw(unsigned_bytes), raw(signed_bytes)));
  }

  HEXLM_INLINE static Ints dpwssd(Ints sums, Ints a, Words b) {
    return bits_as<Ints>(_mm256_dpwssd_avx_epi32(raw(sums), raw(a), raw(b)));
  }
};

}  // namespace

constinit const IntegerKernels kAvxVnniIntegers =
    integer_kernels<DotProducts<Vnni<AvxVnniVectors>>, PairArithmetic<AvxVnniVectors>>();

}  // namespace hexlm::cpu

#endif
