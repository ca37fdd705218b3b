#pragma once

#include <string_view>

#include "image/image.hpp"

namespace hexlm {

/// From 1 to 8. It is 1, which changes nothing, if the data has none or is damaged.
int exif_orientation(std::string_view exif);

Image upright(Image stored, int orientation);

}  // namespace hexlm
