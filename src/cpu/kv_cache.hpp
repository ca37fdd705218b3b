#pragma once

#include "cpu/machine.hpp"
#include "cpu/products.hpp"
#include "graph/ops.hpp"

namespace hexlm::cpu {

/// A ring of keys and values, in the segments that the kernels read. Pages are touched only as rows come.
class KvCache {
 public:
  /// `storage` is F32, F16 or I8.
  KvCache(const Attention& op, int rows, Storage storage);

  /// The padded width of a head.
  static int width_for(const Attention& op) { return round_up(op.head_dim, kWidthStep); }

  bool suits(const Attention& op) const { return op.kv_heads == heads_ && op.head_dim == head_dim_; }
  int capacity() const { return segments_ * kSegmentRows; }
  Storage storage() const { return storage_; }
  size_t row_bytes() const {
    if (storage_ == Storage::I8) return 2 * (width_ + sizeof(float));
    return 2 * width_ * (storage_ == Storage::F16 ? sizeof(Half) : sizeof(float));
  }
  const std::byte* segment(int head, int index) const { return segment_at(head, index); }

  /// Replaces the rows from `first` on. Both inputs are [rows, kv_heads * head_dim].
  void write(const Machine& machine, int first, Rows<const float> keys, Rows<const float> values);

  /// Keys and values side by side.
  Matrix read(int first, int rows) const;
  void write(const Machine& machine, int first, const Matrix& rows);

  /// The segments that those rows lie in, as they are.
  Bytes pack(int first, int rows) const;
  void unpack(int first, int rows, const Bytes& packed);

 private:
  std::vector<std::byte*> segments_of(int first, int rows) const;

  template <class T>
  struct Slot {
    static constexpr int kRun = sizeof(T) == 1 ? kByteRun : 1;

    T* keys;
    T* values;
    float* key_scale;  // these two only of int8
    float* value_scale;

    T& key(int index) const { return keys[index / kRun * kRun * kKeyTile + index % kRun]; }
    T& value(int index) const { return values[index * kRun]; }
  };

  std::byte* segment_at(int head, int index) const {
    return data_.data() + (static_cast<size_t>(head) * segments_ + index % segments_) * kSegmentRows * row_bytes();
  }

  template <class T>
  Slot<T> slot(int head, int row) const;

  void write_row(const FloatKernels& kernels, int head, int row, const float* key, const float* value);

  int heads_;
  int head_dim_;
  size_t width_;
  int segments_;
  Storage storage_;
  Buffer data_;
};

}  // namespace hexlm::cpu
