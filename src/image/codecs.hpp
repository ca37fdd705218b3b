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

}  // namespace hexlm
