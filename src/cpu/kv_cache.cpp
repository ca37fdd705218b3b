#include "cpu/kv_cache.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/error.hpp"

namespace hexlm::cpu {
namespace {

/// Returns the scale, which is not finite if any value is not.
float to_bytes(const float* values, int count, int8_t* out) {
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  int32_t magnitude = 0;
  for (int i = 0; i < count; ++i) magnitude = std::max(magnitude, std::bit_cast<int32_t>(values[i]) & INT32_MAX);
  // With 7 bits less, its products with bytes are exact. So rows that are read and written again stay as they were.
  const auto scale = std::bit_cast<float>(std::bit_cast<uint32_t>(std::bit_cast<float>(magnitude) / 127) & ~127U);
  const float factor = std::isnormal(scale) ? 1 / scale : 0;
  for (int i = 0; i < count; ++i) out[i] = static_cast<int8_t>(std::bit_cast<int32_t>(values[i] * factor + kRounder));
  return scale;
}

float real_value(float stored, const float* /*scale*/) { return stored; }
float real_value(Half stored, const float* /*scale*/) { return to_float(stored); }
float real_value(int8_t stored, const float* scale) { return static_cast<float>(stored) * *scale; }

}  // namespace

KvCache::KvCache(const Attention& op, int rows, Storage storage)
    : heads_(op.kv_heads),
      head_dim_(op.head_dim),
      width_(width_for(op)),
      segments_((rows - 1) / kSegmentRows + 1),
      storage_(storage),
      data_(static_cast<size_t>(heads_) * segments_ * kSegmentRows * row_bytes()) {
  if (storage == Storage::I8 && head_dim_ > kMostByteTerms)
    throw Error("a KV cache of 8 bits takes heads of up to {} channels, but these have {}", kMostByteTerms, head_dim_);
}

template <class T>
KvCache::Slot<T> KvCache::slot(int head, int row) const {
  T* keys = reinterpret_cast<T*>(segment_at(head, row / kSegmentRows));
  const int place = row % kSegmentRows;
  float* scales = sizeof(T) == 1 ? reinterpret_cast<float*>(keys + 2 * kSegmentRows * width_) + place : nullptr;
  constexpr int kRun = Slot<T>::kRun;
  return {keys + place / kKeyTile * kKeyTile * width_ + place % kKeyTile * kRun,
          keys + (kSegmentRows + place / kRun * kRun) * width_ + place % kRun, scales,
          sizeof(T) == 1 ? scales + kSegmentRows : nullptr};
}

void KvCache::write_row(const FloatKernels& kernels, int head, int row, const float* key, const float* value) {
  if (storage_ == Storage::F32) {
    const Slot<float> target = slot<float>(head, row);
    for (int i = 0; i < head_dim_; ++i) target.key(i) = key[i];
    std::copy_n(value, head_dim_, target.values);
    return;
  }
  if (storage_ == Storage::I8) {
    const Slot<int8_t> target = slot<int8_t>(head, row);
    const int count = head_dim_;  // which a store of a byte might change, for all that the compiler knows
    std::array<int8_t, kMostByteTerms> bytes;
    *target.key_scale = to_bytes(key, count, bytes.data());
    for (int i = 0; i < count; ++i) target.key(i) = bytes[i];
    *target.value_scale = to_bytes(value, count, bytes.data());
    for (int i = 0; i < count; ++i) target.value(i) = bytes[i];
    return;
  }
  // The value's place holds the key until that has been spread out.
  const Slot<Half> target = slot<Half>(head, row);
  kernels.to_halves(key, head_dim_, target.values);
  for (int i = 0; i < head_dim_; ++i) target.key(i) = target.value(i);
  kernels.to_halves(value, head_dim_, target.values);
}

void KvCache::write(const Machine& machine, int first, Rows<const float> keys, Rows<const float> values) {
  if (keys.rows == 0) return;
  // A task has a tile of keys to itself, since its rows share cache lines.
  const int end = first + keys.rows;
  const int first_tile = first / kKeyTile;
  machine.pool.for_each(heads_ * (ceil_div(end, kKeyTile) - first_tile), [&](int task, int /*thread*/) {
    const int head = task % heads_;
    const int start = (first_tile + task / heads_) * kKeyTile;
    for (int row = std::max(start, first); row < std::min(start + kKeyTile, end); ++row) {
      write_row(machine.kernels.floats, head, row, keys.row(row - first) + head * head_dim_,
                values.row(row - first) + head * head_dim_);
    }
  });
}

void KvCache::write(const Machine& machine, int first, const Matrix& rows) {
  const auto half = [&](int side) {
    return Rows<const float>{&rows.values[side * rows.columns / 2], rows.rows, rows.columns / 2, size_t(rows.columns)};
  };
  if (rows.rows > 0) write(machine, first, half(0), half(1));
}

std::vector<std::byte*> KvCache::segments_of(int first, int rows) const {
  std::vector<std::byte*> segments;
  for (int head = 0; head < heads_; ++head) {
    for (int index = first / kSegmentRows; index < ceil_div(first + rows, kSegmentRows); ++index)
      segments.push_back(segment_at(head, index));
  }
  return segments;
}

Bytes KvCache::pack(int first, int rows) const {
  const std::vector segments = segments_of(first, rows);
  const size_t size = kSegmentRows * row_bytes();
  Buffer packed(segments.size() * size);
  for (size_t i = 0; i < segments.size(); ++i) std::copy_n(segments[i], size, packed.data() + i * size);
  return std::move(packed).freeze();
}

void KvCache::unpack(int first, int rows, const Bytes& packed) {
  const std::vector segments = segments_of(first, rows);
  const size_t size = kSegmentRows * row_bytes();
  expect_equal(packed.size(), segments.size() * size, "bytes of keys and values");
  for (size_t i = 0; i < segments.size(); ++i) std::copy_n(packed.data() + i * size, size, segments[i]);
  packed.page_out();
}

Matrix KvCache::read(int first, int rows) const {
  Matrix out(rows, 2 * heads_ * head_dim_);
  for (int head = 0; head < heads_; ++head) {
    for (int row = 0; row < rows; ++row) {
      const auto copy = [&](auto source) {
        for (int i = 0; i < head_dim_; ++i) {
          out.row(row)[head * head_dim_ + i] = real_value(source.key(i), source.key_scale);
          out.row(row)[(heads_ + head) * head_dim_ + i] = real_value(source.value(i), source.value_scale);
        }
      };
      if (storage_ == Storage::I8) copy(slot<int8_t>(head, first + row));
      if (storage_ == Storage::F16) copy(slot<Half>(head, first + row));
      if (storage_ == Storage::F32) copy(slot<float>(head, first + row));
    }
  }
  return out;
}

}  // namespace hexlm::cpu
