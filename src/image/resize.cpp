#include "image/image.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

namespace hexlm {
namespace {

constexpr int kFractionBits = 22;
constexpr int32_t kHalf = 1 << (kFractionBits - 1);

int radius_of(Filter filter) { return static_cast<int>(filter) + 1; }

double response(Filter filter, double distance) {
  const auto sinc = [](double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); };
  const double x = std::abs(distance);
  if (x >= radius_of(filter)) return 0;
  if (filter == Filter::Bilinear) return 1 - x;
  if (filter == Filter::Lanczos) return sinc(x) * sinc(x / 3);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : (((x - 5) * x + 8) * x - 4) * -0.5;  // Keys's cubic, with a = -1/2
}

/// The run of old pixels that a new one is mixed from.
struct Taps {
  int first = 0;
  std::vector<int32_t> weights;
};

std::vector<Taps> taps_for(int old_size, int new_size, Filter filter) {
  const double step = double{static_cast<float>(old_size)} / new_size;
  const double widening = std::max(step, 1.0);  // against aliasing
  const double reach = radius_of(filter) * widening;
  std::vector<Taps> all(new_size);
  for (int index = 0; index < new_size; ++index) {
    const double centre = (index + 0.5) * step;
    Taps& taps = all[index];
    taps.first = std::max(0, static_cast<int>(std::floor(centre - reach + 0.5)));
    std::vector<double> responses;
    for (int old = taps.first; old < std::min(old_size, static_cast<int>(std::floor(centre + reach + 0.5))); ++old)
      responses.push_back(response(filter, (old - centre + 0.5) * (1 / widening)));
    const double total = std::accumulate(responses.begin(), responses.end(), 0.0);
    for (const double value : responses)
      taps.weights.push_back(static_cast<int32_t>(std::lround(value / total * (1 << kFractionBits))));
  }
  return all;
}

uint8_t to_byte(int32_t sum) { return static_cast<uint8_t>(std::clamp(sum >> kFractionBits, 0, 255)); }

Image with_width(Image image, int width, Filter filter) {
  if (width == image.size.width) return image;
  const std::vector<Taps> columns = taps_for(image.size.width, width, filter);
  Image result({width, image.size.height});
  for (int y = 0; y < image.size.height; ++y) {
    uint8_t* out = result.at(0, y);
    for (const Taps& taps : columns) {
      std::array sums = {kHalf, kHalf, kHalf};
      const uint8_t* in = image.at(taps.first, y);
      for (const int32_t weight : taps.weights) {
        for (int32_t& sum : sums) sum += weight * *in++;
      }
      for (const int32_t sum : sums) *out++ = to_byte(sum);
    }
  }
  return result;
}

Image with_height(Image image, int height, Filter filter) {
  if (height == image.size.height) return image;
  const std::vector<Taps> rows = taps_for(image.size.height, height, filter);
  Image result({image.size.width, height});
  std::vector<int32_t> sums(static_cast<size_t>(image.size.width) * Image::kChannels);
  for (int y = 0; y < height; ++y) {
    std::ranges::fill(sums, kHalf);
    int old = rows[y].first;
    for (const int32_t weight : rows[y].weights) {
      const uint8_t* in = image.at(0, old++);
      for (size_t i = 0; i < sums.size(); ++i) sums[i] += weight * in[i];
    }
    std::ranges::transform(sums, result.at(0, y), to_byte);
  }
  return result;
}

}  // namespace

std::string_view name_of(Filter filter) {
  return std::array{"bilinear", "bicubic", "lanczos"}.at(static_cast<size_t>(filter));
}

Image resize(Image image, Extent2D size, Filter filter) {
  constexpr int64_t kStripRatio = 100;  // so tall a strip would grow huge if it were widened first
  if (image.size.height > kStripRatio * image.size.width && size.height < image.size.height)
    image = with_height(std::move(image), size.height, filter);
  return with_height(with_width(std::move(image), size.width, filter), size.height, filter);
}

}  // namespace hexlm
