#pragma once

#include <string_view>

#include "image/image.hpp"

namespace hexlm {

/// From 1 to 8. It is 1, which changes nothing, if neither has one, or they are damaged.
int orientation_of(std::string_view exif, std::string_view xmp);

Image upright(Image stored, int orientation);

}  // namespace hexlm
