#pragma once

#include <string_view>

#include "image/image.hpp"

namespace hexlm {

enum class Filter { Bilinear, Bicubic, Lanczos };
std::string_view name_of(Filter filter);

/// Gives the bytes that Pillow gives, which is what the models were trained on: one axis after the other, with weights
/// in fixed point, and rounding to a byte in between.
Image resize(Image image, Extent2D size, Filter filter);

}  // namespace hexlm
