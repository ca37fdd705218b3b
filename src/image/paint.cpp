#include "image/image.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <random>

namespace hexlm {
namespace {

using Colour = std::array<float, Image::kChannels>;

class Painter {
 public:
  Painter(int seed, Extent2D size) : random_(seed), image_(size) {}

  /// Shapes that hide one another, with as many of each size as natural scenes have.
  Image scene(int shapes, float least_radius, float grain) && {
    const float side = static_cast<float>(std::max(image_.size.width, image_.size.height));
    const Colour mood = colour(1);
    const float saturation = uniform(0.1F, 0.8F);
    shape(side * 2, mood, grain);
    std::vector<float> radii(shapes);
    for (float& radius : radii) radius = side * std::min(0.4F, least_radius / std::sqrt(uniform(1e-4F, 1)));
    for (const float radius : radii) {
      Colour own = colour(saturation);
      for (size_t i = 0; i < own.size(); ++i) own[i] += 0.3F * (mood[i] - 128);
      shape(radius, own, grain);
    }
    return std::move(image_);
  }

  Image page() && {
    const bool is_dark = uniform(0, 1) < 0.25F;
    std::ranges::fill(image_.pixels, is_dark ? 0 : 255);
    for (int top = 8, height = 0; top + 40 < image_.size.height; top += height * 3 / 2) {
      height = uniform(0, 1) < 0.15F ? 36 : 14;
      const int end = static_cast<int>(uniform(0.4F, 1) * static_cast<float>(image_.size.width));
      for (int left = 8; left + height < end; left += height * 2 / 3) {
        if (uniform(0, 1) > 0.17F) letter(left, top, height, is_dark ? 255 : 0);
      }
    }
    return std::move(image_);
  }

 private:
  // The standard library's distributions differ among platforms.
  float uniform(float low, float high) { return low + (high - low) * static_cast<float>(random_() >> 8) * 0x1p-24F; }

  Colour colour(float saturation) {
    const float grey = uniform(0, 255);
    Colour result{};
    for (float& value : result) value = grey + saturation * uniform(-128, 128);
    return result;
  }

  /// An ellipse or a box at any angle. With grain, it is shaded, and may have stripes.
  void shape(float radius, const Colour& fill, float grain) {
    const auto [width, height] = image_.size;
    const float centre_x = uniform(0, static_cast<float>(width));
    const float centre_y = uniform(0, static_cast<float>(height));
    const float angle = uniform(0, 1) < 0.3F ? 0 : uniform(0, 3.14F);
    const float cos = std::cos(angle) / radius;
    const float sin = std::sin(angle) / radius;
    const float flatness = uniform(1, 3);
    const bool is_box = uniform(0, 1) < 0.4F;
    const float shading = grain > 0 ? uniform(-50, 50) : 0;
    const float stripes = uniform(0, 1) < 0.25F ? uniform(0, 4) * grain : 0;
    const float noise = uniform(0, 1) * grain;
    const auto limit = [&](float place, int size) { return std::clamp(static_cast<int>(place), 0, size); };
    for (int y = limit(centre_y - 1.5F * radius, height); y < limit(centre_y + 1.5F * radius, height); ++y) {
      for (int x = limit(centre_x - 1.5F * radius, width); x < limit(centre_x + 1.5F * radius, width); ++x) {
        const float along = (static_cast<float>(x) - centre_x) * cos + (static_cast<float>(y) - centre_y) * sin;
        const float across =
            ((static_cast<float>(y) - centre_y) * cos - (static_cast<float>(x) - centre_x) * sin) * flatness;
        if (is_box ? std::max(std::abs(along), std::abs(across)) > 1 : along * along + across * across > 1) continue;
        const float light = shading * along + stripes * std::sin(across * radius / 4) + uniform(-noise, noise);
        for (int i = 0; i < Image::kChannels; ++i)
          image_.at(x, y)[i] = static_cast<uint8_t>(limit(fill[i] + light, 255));
      }
    }
  }

  void letter(int left, int top, int height, uint8_t ink) {
    const int pen = height / 9 + 1;
    const int step = (height / 2 - pen) / 2 + 1;
    for (int stroke = 0; stroke < 4; ++stroke) {
      const bool is_upright = stroke % 2 == 0;
      const int x = left + (is_upright ? static_cast<int>(uniform(0, 3)) * step : 0);
      const int y = top + static_cast<int>(uniform(0, is_upright ? 2 : 3)) * (height - pen) / 2;
      for (int line = y; line < y + (is_upright ? height / 2 : pen); ++line)
        std::fill_n(image_.at(x, line), Image::kChannels * (is_upright ? pen : height / 2), ink);
    }
  }

  std::mt19937 random_;
  Image image_;
};

}  // namespace

Image paint_picture(int number, Extent2D size) {
  // Each is painted at a size of its own, which sets how sharp it is.
  const auto painter = [&](int width) {
    return Painter(number, {width, std::max(1, static_cast<int>(int64_t{width} * size.height / size.width))});
  };
  const int kind = number % 4;
  Image picture = kind == 0   ? painter(768).scene(1500, 0.008F, 14)
                  : kind == 1 ? painter(640).page()
                  : kind == 2 ? painter(160).scene(80, 0.04F, 6)
                              : painter(768).scene(12, 0.05F, 0);
  return resize(std::move(picture), size, Filter::Bicubic);
}

}  // namespace hexlm
