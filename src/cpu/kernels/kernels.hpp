#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/half.hpp"
#include "graph/nonlinearity.hpp"
#include "graph/tiles.hpp"

// What an instruction set has to offer. A kernel runs on the calling thread, allocates nothing, and gives the same bits
// on every instruction set and however its work is cut up.
namespace hexlm::cpu {

inline constexpr int kGroup = TileLayout::kGroup;
inline constexpr int kChannels = TileLayout::kChannels;
inline constexpr int kSmallBlock = 16;  // the kernels take a block of 32 as two of these with the same scale

/// 64 inputs of a quantized product. Weights are stored with an offset, which the sums take out again.
struct alignas(16) InputGroup {
  int8_t values[kGroup];                         // in an order of the instruction set's choice
  int16_t nibble_offsets[kGroup / kSmallBlock];  // -8 times the sum of each block
  int32_t byte_offset;                           // -128 times the sum of all
  float scale;
};

/// Rows of inputs times some tiles of a quantized weight.
template <class Out>
struct TileProduct {
  const InputGroup* x;  // [rows][groups]
  int rows;
  int groups;
  const std::byte* tiles;
  size_t tile_bytes;
  int block;
  int channels;
  Out* out;  // [rows][channels]
  size_t out_stride;
};

enum class Storage { F32, F16, BF16, I8, Tiles };

/// out = x * transpose(weights), in floats.
struct FloatProduct {
  const float* x;  // [rows][depth]
  size_t x_stride;
  int rows;
  int depth;
  const std::byte* weights;  // [channels][depth]
  size_t weight_stride;      // in bytes, from one row or one tile to the next
  Storage storage;
  int block;  // of tiles
  int channels;
  float* out;  // [rows][channels]
  size_t out_stride;
  bool accumulate;
};

/// A KV head's cache is a run of segments, each with a softmax of its own:
///
///     keys      [kSegmentRows / kKeyTile][width / run][kKeyTile][run]: transposed, so that a lane belongs to one row
///     values    [kSegmentRows / run][width][run]
///     scales    only of int8: [2][kSegmentRows] floats, for the keys and then for the values
///
/// A run is what one instruction sums over: kByteRun elements of int8, and one of floats.
inline constexpr int kKeyTile = 64;       // 16 KB of f16 at a width of 128, which stays in the L1 cache
inline constexpr int kSegmentRows = 256;  // long enough that joining the segments costs about 1%
inline constexpr int kWidthStep = 16;     // heads are padded to whole vectors

#ifdef __aarch64__
inline constexpr int kByteRun = 8;
#else
inline constexpr int kByteRun = 2;
#endif

/// The queries that pass a segment together: whole register tiles, whose scores and sums fit the L2 cache beside it.
inline constexpr int kBundleQueries = 48;

/// The largest magnitude of a query or a share that meets an int8 cache, and the most terms whose sum then fits int32.
inline constexpr int kWidestInput = (1 << 14) - 1;
inline constexpr int kMostByteTerms = 1024;

/// The rows of a segment that a query sees. May be empty.
struct Visible {
  int first;
  int end;
};

/// A softmax before its division.
struct Softmax {
  float top;    // the highest score
  float total;  // the sum of exp(score - top)
};

/// Some queries' attention to one segment. The outputs of a query that sees nothing mean nothing.
struct SegmentAttention {
  const float* queries;  // [count][width], scaled
  const Visible* visible;
  int count;  // up to kBundleQueries
  int width;
  const std::byte* segment;
  Storage storage;
  float* scores;     // scratch: [count][kSegmentRows]
  Softmax* softmax;  // out: [count]
  float* sums;       // out: [count][width], of exp(score - top) * value
};

inline constexpr int kStripColumns = 32;

/// Some rows of the delta rule, for kStripColumns of one head's values.
struct DeltaStrip {
  int rows;
  int depth;
  const float* queries;  // [rows][depth]
  const float* keys;     // [rows][depth]
  const float* decays;   // [rows]
  const float* rates;    // [rows]
  float* values;         // [rows][kStripColumns], whose place the results take
  size_t value_stride;
  const float* before;  // the memory: [depth][kStripColumns]
  float* after;
};

struct IntegerKernels {
  /// Both write ceil(count / kGroup) groups. Integers keep their values.
  void (*quantize)(const float* x, int count, InputGroup* out);
  void (*group_integers)(const int8_t* x, int count, InputGroup* out);

  void (*multiply)(const TileProduct<float>& product);

  /// Leaves out the scales of the inputs and of the channels.
  void (*multiply_exactly)(const TileProduct<int32_t>& product);

  /// To an int8 cache. Queries and shares become 15-bit integers.
  void (*attend)(const SegmentAttention& attention);

  /// Multiplies and adds at the core's peak rate, and returns how often.
  int64_t (*spin)(int rounds);
};

/// In the elementwise kernels `out` may be an input, and `ups` or a norm's gain or bias may be null.
struct FloatKernels {
  void (*multiply)(const FloatProduct& product);
  void (*attend)(const SegmentAttention& attention);  // to a cache of F32 or F16
  void (*advance_strip)(const DeltaStrip& strip);

  void (*add)(const float* a, const float* b, int count, float* out);
  void (*add_product)(const float* a, const float* b, int count, float* sums);
  void (*mix)(const float* a, float a_share, const float* b, float b_share, int count, float* out);
  void (*gate)(Nonlinearity nonlinearity, const float* gates, const float* ups, int count, float* out);
  void (*rms_norm)(const float* x, const float* gain, float epsilon, int count, float* out);
  void (*layer_norm)(const float* x, const float* gain, const float* bias, float epsilon, int count, float* out);
  void (*rotate)(const float* x, const float* cos, const float* sin, int pairs, float* out);
  void (*to_halves)(const float* x, int count, Half* out);

  // For the ceilings.
  int64_t (*spin)(int rounds);
  void (*read)(const std::byte* data, size_t size);
};

struct Kernels {
  std::string_view name;
  const FloatKernels& floats;
  const IntegerKernels& integers;
};

/// The instruction sets that this CPU has, from "scalar" up to the best.
std::span<const Kernels> available_kernels();

/// The best of them, or the one that HEXLM_ISA names.
const Kernels& choose_kernels();

}  // namespace hexlm::cpu
