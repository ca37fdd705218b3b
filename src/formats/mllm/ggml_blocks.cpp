#include "formats/mllm/index.hpp"

#include "base/half.hpp"

namespace hexlm {
namespace {

float half_at(const uint8_t* bytes) { return to_float(Half{static_cast<uint16_t>(bytes[0] | bytes[1] << 8)}); }

/// Weight `i` of a run that fills the low bits of `width` bytes, then the next bits of the same bytes, and so on.
int bits_at(const uint8_t* bytes, int i, int width, int bits) {
  const int per_group = width * 8 / bits;
  return bytes[i / per_group * width + i % width] >> (i % per_group / width * bits) & ((1 << bits) - 1);
}

// A scale; 32 nibbles, offset by 8.
void decode_q4_0(const uint8_t* block, float* out) {
  const float scale = half_at(block);
  for (int i = 0; i < 32; ++i) out[i] = scale * static_cast<float>(bits_at(block + 2, i, 16, 4) - 8);
}

// A scale; 32 signed bytes.
void decode_q8_0(const uint8_t* block, float* out) {
  const float scale = half_at(block);
  for (int i = 0; i < 32; ++i) out[i] = scale * static_cast<float>(static_cast<int8_t>(block[2 + i]));
}

// The units of the scales and of the minimums; 12 bytes with a 6-bit scale and minimum for each of 8 parts;
// 256 nibbles. The last four parts keep their top two bits above those of the first four.
void decode_q4_k(const uint8_t* block, float* out) {
  const uint8_t* packed = block + 4;
  for (int part = 0; part < 8; ++part) {
    const int scale = part < 4 ? packed[part] & 63 : (packed[part + 4] & 15) | (packed[part - 4] >> 6 << 4);
    const int minimum = part < 4 ? packed[part + 4] & 63 : (packed[part + 4] >> 4) | (packed[part] >> 6 << 4);
    const float step = half_at(block) * static_cast<float>(scale);
    const float offset = half_at(block + 2) * static_cast<float>(minimum);
    for (int i = part * 32; i < (part + 1) * 32; ++i) {
      out[i] = step * static_cast<float>(bits_at(block + 16, i, 32, 4)) - offset;
    }
  }
}

// The low four bits of 256 weights, offset by 32; their high two bits; a signed scale for each 16; its unit.
void decode_q6_k(const uint8_t* block, float* out) {
  const float unit = half_at(block + 208);
  for (int i = 0; i < 256; ++i) {
    const int stored = bits_at(block, i, 64, 4) | bits_at(block + 128, i, 32, 2) << 4;
    out[i] = unit * static_cast<float>(static_cast<int8_t>(block[192 + i / 16])) * static_cast<float>(stored - 32);
  }
}

}  // namespace

const GgmlBlock kGgmlQ4_0 = {32, 18, decode_q4_0};
const GgmlBlock kGgmlQ8_0 = {32, 34, decode_q8_0};
const GgmlBlock kGgmlQ4_K = {256, 144, decode_q4_k};
const GgmlBlock kGgmlQ6_K = {256, 210, decode_q6_k};

Tensor dequantize_ggml(const GgmlBlock& type, const Bytes& blocks, Shape shape) {
  const size_t count = blocks.size() / type.bytes;
  Buffer values(count * type.values * sizeof(float));
  for (size_t block = 0; block < count; ++block) {
    type.decode(&blocks.as<uint8_t>()[block * type.bytes], &values.as<float>()[block * type.values]);
  }
  return {DType::F32, std::move(shape), std::move(values).freeze()};
}

}  // namespace hexlm
