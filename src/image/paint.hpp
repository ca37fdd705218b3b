#pragma once

#include "image/image.hpp"

namespace hexlm {

/// A made-up picture with the statistics of real ones, for calibration and checks that need no download. By turns they
/// are like a photo, a page of text, a close-up, and a drawing.
Image paint_picture(int number, Extent2D size);

}  // namespace hexlm
