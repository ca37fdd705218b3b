#pragma once

#include <string>
#include <string_view>

#include "image/image.hpp"

namespace hexlm {

/// As it lies in its file.
struct StoredImage {
  Image image;
  std::string exif;  // from its TIFF header on; may be empty
  std::string xmp;   // likewise
};

StoredImage decode_jpeg(std::string_view file);
StoredImage decode_png(std::string_view file);
StoredImage decode_webp(std::string_view file);

/// What comes before the TIFF header in a JPEG file, and in some others.
inline constexpr std::string_view kExifMark = {"Exif\0\0", 6};

/// From 1 to 8. It is 1, which changes nothing, if neither has one, or they are damaged.
int orientation_of(std::string_view exif, std::string_view xmp);

Image upright(Image stored, int orientation);

}  // namespace hexlm
