#include "image/codecs.hpp"

#include <algorithm>

namespace hexlm {

int orientation_of(std::string_view exif, std::string_view xmp) {
  constexpr uint32_t kOrientationTag = 0x112;
  constexpr uint32_t kLongType = 4;
  constexpr size_t kEntryBytes = 12;
  if (exif.starts_with(kExifMark)) exif.remove_prefix(kExifMark.size());
  const bool is_big_endian = exif.starts_with("MM");
  const auto number = [&](size_t offset, size_t bytes) {
    uint32_t value = 0;
    for (size_t i = 0; i < bytes && offset + bytes <= exif.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(exif[offset + (is_big_endian ? i : bytes - 1 - i)]);
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t index = 0; index < number(directory, 2); ++index) {
    const size_t entry = directory + 2 + index * kEntryBytes;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint32_t value = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  for (char value = '2'; value <= '8'; ++value) {
    for (const std::string mark : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
      if (xmp.find(mark + value) != std::string_view::npos) return value - '0';
    }
  }
  return 1;
}

Image upright(Image stored, int orientation) {
  if (orientation == 1) return stored;
  const bool swaps_axes = orientation >= 5;
  const bool mirrors_x = orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7;
  const bool mirrors_y = orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8;
  Image result(swaps_axes ? Extent2D{stored.size.height, stored.size.width} : stored.size);
  for (int row = 0; row < stored.size.height; ++row) {
    for (int column = 0; column < stored.size.width; ++column) {
      const int x = swaps_axes ? row : column;
      const int y = swaps_axes ? column : row;
      std::copy_n(stored.at(column, row), Image::kChannels,
                  result.at(mirrors_x ? result.size.width - 1 - x : x, mirrors_y ? result.size.height - 1 - y : y));
    }
  }
  return result;
}

}  // namespace hexlm
