#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/files.hpp"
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

enum class Filter { Bilinear, Bicubic, Lanczos };
std::string_view name_of(Filter filter);

/// Gives the bytes that Pillow gives, which is what the models were trained on: one axis after the other, with weights
/// in fixed point, and rounding to a byte in between.
Image resize(Image image, Extent2D size, Filter filter);

inline constexpr size_t kMaxImageFileBytes = size_t{256} << 20;

/// A JPEG, PNG or WebP file, turned as its EXIF data says. As in transformers, alpha and colour profiles are dropped.
Image decode_image(std::string_view file);

/// The same, with the path in front of any error.
Image read_image(const fs::path& path);

/// Whether its name ends as that of a picture does, though maybe of a kind that cannot be read.
bool has_image_suffix(const fs::path& path);

/// A made-up picture with the statistics of real ones, for calibration and checks that need no download. By turns they
/// are like a photo, a page of text, a close-up, and a drawing.
Image paint_picture(int number, Extent2D size);

}  // namespace hexlm
