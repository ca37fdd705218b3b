#pragma once

#include <cstdint>
#include <vector>

#include "base/tensor.hpp"

namespace hexlm {

struct Extent2D {
  int width = 0;
  int height = 0;

  bool operator==(const Extent2D&) const = default;
  int64_t area() const { return int64_t{width} * height; }
};

/// Red, green and blue in a byte each, row by row from the top.
struct Image {
  static constexpr int kChannels = 3;
  static constexpr int64_t kMostPixels = 178'956'970;  // as many as Pillow, and so transformers, opens

  Extent2D size;
  std::vector<uint8_t> pixels;

  Image() = default;
  /// Black. Throws if it would be empty or too large.
  explicit Image(Extent2D extent);

  uint8_t* at(int x, int y) { return pixels.data() + offset_of(x, y); }
  const uint8_t* at(int x, int y) const { return pixels.data() + offset_of(x, y); }

  Image crop(int left, int top, Extent2D extent) const;

  /// Bytes of [height, width, 3].
  static Image from_tensor(const Tensor& tensor);
  Tensor to_tensor() const;

 private:
  size_t offset_of(int x, int y) const { return (static_cast<size_t>(y) * size.width + x) * kChannels; }
};

}  // namespace hexlm
