#include "image/layout.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace hexlm {
namespace {

ImageLayout keep_proportions(Extent2D size, const ImageSettings& s, int most_tokens) {
  constexpr int64_t kMostRatio = 200;
  if (std::max(size.width, size.height) > kMostRatio * std::min(size.width, size.height)) {
    throw Error("the image has {} x {} pixels, but this model takes none whose sides differ by more than {} times",
                size.width, size.height, kMostRatio)
        .with_hint("crop it, or cut it into several.");
  }
  const double side = s.token_side();
  const double most = std::min<double>(s.most_pixels, most_tokens > 0 ? most_tokens * side * side : INFINITY);
  const double least = std::min<double>(s.least_pixels, most);
  const auto area = static_cast<double>(size.area());
  const auto each_side = [&](const auto& tokens_for) {
    return Extent2D{static_cast<int>(tokens_for(size.width)), static_cast<int>(tokens_for(size.height))};
  };
  Extent2D tokens = each_side([&](double pixels) { return std::nearbyint(pixels / side); });
  if (const double rounded = static_cast<double>(tokens.area()) * side * side; rounded > most) {
    tokens =
        each_side([&](double pixels) { return std::max(1.0, std::floor(pixels / std::sqrt(area / most) / side)); });
  } else if (rounded < least) {
    tokens = each_side([&](double pixels) { return std::ceil(pixels * std::sqrt(least / area) / side); });
  }
  while (most_tokens > 0 && tokens.area() > most_tokens)
    --(tokens.width > tokens.height ? tokens.width : tokens.height);
  return {.steps = {{tokens.width * s.token_side(), tokens.height * s.token_side()}}, .tile_tokens = tokens};
}

/// The longer side becomes `longer`, and `adjust` gets what the other would be, cut to a whole number.
template <class Adjust>
Extent2D with_longer_side(Extent2D size, int longer, const Adjust& adjust) {
  const double ratio = static_cast<double>(size.width) / size.height;
  if (size.width >= size.height) return {longer, std::max(1, adjust(static_cast<int>(longer / ratio)))};
  return {std::max(1, adjust(static_cast<int>(longer * ratio))), longer};
}

ImageLayout stretch_over_tiles(Extent2D size, const ImageSettings& s, int longest_side, bool splits) {
  constexpr int kMostSide = 4096;
  Extent2D scaled = with_longer_side(size, longest_side, [](int side) { return round_up(side, 2); });
  if (longest_side > kMostSide) scaled = with_longer_side(scaled, kMostSide, std::identity());
  const auto whole_tiles = [&](int side) { return round_up(std::max(1, side), s.tile); };
  const Extent2D canvas =
      splits ? with_longer_side(scaled, whole_tiles(std::max(scaled.width, scaled.height)), whole_tiles)
             : Extent2D{s.tile, s.tile};
  const Extent2D grid = {canvas.width / s.tile, canvas.height / s.tile};
  return {{scaled, canvas}, grid.area() > 1 ? grid : Extent2D(), {s.tile / s.token_side(), s.tile / s.token_side()}};
}

std::string with_number(std::string text, std::string_view field, int number) {
  const size_t place = text.find(field);
  return place == std::string::npos ? text : text.replace(place, field.size(), std::to_string(number));
}

}  // namespace

ImageLayout lay_out_image(Extent2D size, const ImageSettings& settings, int most_tokens) {
  if (settings.tile == 0) return keep_proportions(size, settings, most_tokens);
  ImageLayout layout = stretch_over_tiles(size, settings, settings.longest_side, settings.splits);
  if (most_tokens == 0) return layout;
  for (int tiles = std::max(layout.grid.width, layout.grid.height) - 1; tiles > 1 && layout.tokens() > most_tokens;
       --tiles)
    layout = stretch_over_tiles(size, settings, tiles * settings.tile, true);
  if (layout.tokens() > most_tokens) layout = stretch_over_tiles(size, settings, settings.longest_side, false);
  if (layout.tokens() <= most_tokens) return layout;
  throw Error("an image may take {} tokens, but this model needs at least {} for one", most_tokens, layout.tokens())
      .with_kind(ErrorKind::Usage);
}

std::vector<std::string> texts_around_tiles(const ImageLayout& layout, const ImageSettings& settings) {
  std::vector<std::string> texts(1);
  for (int row = 1; row <= layout.grid.height; ++row) {
    for (int column = 1; column <= layout.grid.width; ++column) {
      texts.back() += with_number(with_number(settings.before_tile, "{row}", row), "{column}", column);
      texts.emplace_back();
    }
    texts.back() += settings.after_row;
  }
  texts.back() += (layout.tiles() > 1 ? settings.after_grid : "") + settings.before_overview;
  texts.push_back(settings.after_image);
  return texts;
}

}  // namespace hexlm
