// For any CPU: no intrinsics, and each lane spelled out.
#include <cstring>

#include "cpu/kernels/float_kernels.hpp"
#include "cpu/kernels/integer_kernels.hpp"
#include "cpu/kernels/tables.hpp"

namespace hexlm::cpu {
namespace {

struct ScalarVectors {
  using Floats [[gnu::vector_size(16)]] = float;
  using Ints [[gnu::vector_size(16)]] = int32_t;
  using Words [[gnu::vector_size(16)]] = uint32_t;
  using Bytes [[gnu::vector_size(16)]] = uint8_t;
  static constexpr int kLanes = 4;
  static constexpr int kRegisters = 8;  // small tiles, as larger ones would gain nothing here

  [[gnu::noinline]] static Floats fma(Floats a, Floats b, Floats c) {
    for (int lane = 0; lane < kLanes; ++lane) c[lane] = __builtin_fmaf(a[lane], b[lane], c[lane]);
    return c;
  }

  template <class T>
  static Floats widen(const T* source) {
    return Floats{to_float(source[0]), to_float(source[1]), to_float(source[2]), to_float(source[3])};
  }

  static void narrow(Floats values, Half* target) {
    for (int lane = 0; lane < kLanes; ++lane) target[lane] = to_half(values[lane]);
  }

  static Bytes narrow(const Ints (&values)[4]) {
    Bytes bytes = {};
    for (int i = 0; i < 4 * kLanes; ++i) bytes[i] = static_cast<uint8_t>(values[i / kLanes][i % kLanes]);
    return bytes;
  }

  static int sum_block(const int8_t* values) {
    int sum = 0;
    for (int i = 0; i < kSmallBlock; ++i) sum += values[i];
    return sum;
  }
};

struct Scalar : ScalarVectors {
  static constexpr int kPanelTiles = 1;
  static constexpr int kTileRows = 1;

  struct Weights {
    int16_t of[kChannels][kGroup];  // times their block scales
  };
  template <int kBlock>
  using Unpacked = Weights;

  static void arrange(InputGroup& /*group*/) {}

  template <int kBlock, int kRows>
  static void dot(const GroupLines<Scalar, kBlock>& lines, int part, const InputGroup* x, size_t stride,
                  Ints (&sums)[kRows]) {
    for (int input = 0; input < kGroup; ++input) {
      const Ints own = weights(lines, part, input);
      for (int row = 0; row < kRows; ++row) sums[row] += own * int32_t{x[row * stride].values[input]};
    }
  }

  template <int kBlock>
  static void unpack(const GroupLines<Scalar, kBlock>& lines, Weights& unpacked) {
    for (int part = 0; part < kChannels / kLanes; ++part) {
      for (int input = 0; input < kGroup; ++input) {
        const Ints values = weights(lines, part, input);
        for (int lane = 0; lane < kLanes; ++lane) unpacked.of[part * kLanes + lane][input] = values[lane];
      }
    }
  }

  static void multiply(const Weights* unpacked, const InputGroup* x, size_t /*stride*/,
                       Ints (&sums)[1][kChannels / kLanes]) {
    int32_t lanes[kChannels] = {};
    for (int channel = 0; channel < kChannels; ++channel) {
      for (int input = 0; input < kGroup; ++input) lanes[channel] += unpacked->of[channel][input] * x->values[input];
    }
    std::memcpy(sums, lanes, sizeof lanes);
  }

  static constexpr int kPeakProducts = kLanes;
  static Ints peak_step(Ints sums) { return bits_as<Ints>(bits_as<Words>(sums) * bits_as<Words>(sums) + 1); }

 private:
  template <int kBlock>
  static Ints weights(const GroupLines<Scalar, kBlock>& lines, int part, int input) {
    const Words stored = lines.quad(input / 4, part) >> (input % 4 * 8) & 0xFF;
    return bits_as<Ints>((stored - (kBlock == 0 ? 128 : 8)) * lines.scale(input / kSmallBlock, part));
  }
};

struct ScalarArithmetic : WideArithmetic<ScalarVectors> {
  using Sums = Ints;
  static constexpr int kSumRows = 1;
  static constexpr int kMostSums = 1;

  static void store_wide(int16_t* target, const Ints (&values)[kWidthStep / kLanes]) {
    for (int i = 0; i < kWidthStep; ++i) store(target + i, static_cast<int16_t>(values[i / kLanes][i % kLanes]));
  }

  static Sums add_run(Sums sums, const int16_t* a, const int8_t* b) {
    for (int i = 0; i < kLanes * kRun; ++i) sums[i / kRun] += load<int16_t>(a + i % kRun) * b[i];
    return sums;
  }
  static Ints total(Sums sums) { return sums; }
};

}  // namespace

constinit const FloatKernels kScalarFloats = float_kernels<ScalarVectors>();
constinit const IntegerKernels kScalarIntegers = integer_kernels<Scalar, ScalarArithmetic>();

}  // namespace hexlm::cpu
