#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

namespace hexlm {

/// A cache line and the widest vector. Buffers and the tensors in our files start on a multiple of it.
inline constexpr size_t kAlignment = 64;

template <class T>
constexpr T ceil_div(T value, std::type_identity_t<T> divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, std::type_identity_t<T> multiple) {
  return ceil_div(value, multiple) * multiple;
}

/// What ends a file's mapping. By it, Bytes know that their pages can be read again.
struct FileUnmapper {
  size_t size;
  void operator()(std::byte* start) const;
};

/// Read-only bytes that keep their storage alive, be it a buffer or a mapped file. Cheap to copy.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const std::byte> data, size_t size) : data_(std::move(data)), size_(size) {}
  static Bytes copy_of(std::span<const std::byte> source);

  const std::byte* data() const { return data_.get(); }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::span<const std::byte> span() const { return {data(), size_}; }
  std::string_view text() const { return {reinterpret_cast<const char*>(data()), size_}; }

  /// The bytes must be aligned for T.
  template <class T>
  std::span<const T> as() const {
    return {reinterpret_cast<const T*>(data()), size_ / sizeof(T)};
  }

  /// Throws if the range does not lie inside.
  Bytes slice(size_t offset, size_t size) const;

  /// If the bytes are a file's, they stop counting as this process's memory until they are next read.
  void page_out() const;

 private:
  std::shared_ptr<const std::byte> data_;
  size_t size_ = 0;
};

/// Zeroed, aligned, writable memory. A large buffer takes physical pages only as they are touched.
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(size_t size);
  Buffer(std::shared_ptr<std::byte> data, size_t size) : data_(std::move(data)), size_(size) {}
  Buffer(Buffer&&) = default;
  Buffer& operator=(Buffer&&) = default;

  std::byte* data() const { return data_.get(); }
  size_t size() const { return size_; }
  std::span<std::byte> span() const { return {data(), size_}; }

  template <class T>
  std::span<T> as() const {
    return {reinterpret_cast<T*>(data()), size_ / sizeof(T)};
  }

  /// Room for `count` values. What the buffer held is lost if it has to grow.
  template <class T>
  T* reserve(size_t count) {
    if (count * sizeof(T) > size_) *this = Buffer(count * sizeof(T));
    return as<T>().data();
  }

  Bytes freeze() && { return {std::move(data_), size_}; }

 private:
  std::shared_ptr<std::byte> data_;
  size_t size_ = 0;
};

}  // namespace hexlm
