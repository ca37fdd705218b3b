#pragma once

#include <string_view>

#include "base/files.hpp"
#include "image/image.hpp"

namespace hexlm {

inline constexpr size_t kMaxImageFileBytes = size_t{256} << 20;

/// A JPEG, PNG or WebP file, turned as its EXIF data says. As in transformers, alpha and colour profiles are dropped.
Image decode_image(std::string_view file);

/// The same, with the path in front of any error.
Image read_image(const fs::path& path);

/// Whether its name ends as that of a picture does, though maybe of a kind that cannot be read.
bool has_image_suffix(const fs::path& path);

}  // namespace hexlm
