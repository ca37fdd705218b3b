#include "image/settings.hpp"

#include <cmath>

#include "base/error.hpp"

namespace hexlm {
namespace {

Filter read_filter(const Config& processor, Filter usual) {
  if (!processor.has("resample")) return usual;
  const int code = processor.get<int>("resample");
  if (code >= 1 && code <= 3) return std::array{Filter::Lanczos, Filter::Bilinear, Filter::Bicubic}[code - 1];
  throw Error("{} is {}, but only 1, 2 and 3 are supported: Lanczos, bilinear and bicubic", processor.where("resample"),
              code);
}

/// In units of a byte.
void read_channels(const Config& processor, std::string_view key, float plain, std::array<float, 3>& values) {
  const double unit = processor.get("do_rescale", true) ? processor.get("rescale_factor", 1.0 / 255) : 1;
  std::vector<float> given = {values[0] / 255, values[1] / 255, values[2] / 255};
  given = processor.get("do_normalize", true) ? processor.get(key, given) : std::vector{plain};
  if (given.size() != 1 && given.size() != values.size())
    throw Error("{} has {} numbers, but an image has 3 channels", processor.where(key), given.size());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(given[i % given.size()] / unit);
}

void require_same(const Config& processor, std::string_view key, int of_tower) {
  if (processor.get(key, of_tower) == of_tower) return;
  throw Error("{} is {}, but the vision tower in config.json has {}", processor.where(key), processor.get<int>(key),
              of_tower)
      .with_hint("take both files from the same model.");
}

}  // namespace

ImageSettings ImageSettings::read(const Config& processor) const {
  const auto child = [&](std::string_view key) { return processor.has(key) ? processor.child(key) : Config(); };
  if (!processor.get("do_resize", true))
    throw Error("{} is false, which is not supported", processor.where("do_resize"));
  ImageSettings s = *this;
  s.filter = read_filter(processor, filter);
  read_channels(processor, "image_mean", 0, s.mean);
  read_channels(processor, "image_std", 1, s.deviation);
  const Config size = child("size");
  if (tile == 0) {
    require_same(processor, "patch_size", patch);
    require_same(processor, "merge_size", merge);
    require_same(processor, "temporal_patch_size", frames);
    s.least_pixels = processor.get("min_pixels", size.get("shortest_edge", size.get("min_pixels", least_pixels)));
    s.most_pixels = processor.get("max_pixels", size.get("longest_edge", size.get("max_pixels", most_pixels)));
  } else {
    require_same(child("max_image_size"), "longest_edge", tile);
    s.longest_side = size.get("longest_edge", longest_side);
    s.splits = processor.get("do_image_splitting", splits);
  }
  within(processor.keys().empty() ? "config.json" : processor.source(), [&] { s.check(); });
  return s;
}

void ImageSettings::check() const {
  constexpr int kMostSide = 1 << 14;
  constexpr int kMostFactor = 128;
  const auto within = [](int64_t value, int64_t least, int64_t most) { return value >= least && value <= most; };
  if (!within(patch, 1, kMostFactor) || !within(merge, 1, kMostFactor) || !within(frames, 1, kMostFactor) ||
      !within(window, 0, kMostFactor)) {
    throw Error("patches of {} pixels and {} frames, merged by {} into windows of {}, make no sense", patch, frames,
                merge, window);
  }
  if (tile != 0 && (!within(tile, 1, kMostSide) || tile % token_side() != 0 || !within(longest_side, 1, kMostSide))) {
    throw Error("tiles of {} pixels do not go with tokens of {} and a longest side of {}", tile, token_side(),
                longest_side);
  }
  if (tile == 0 && !(within(least_pixels, 1, most_pixels) && most_pixels <= Image::kMostPixels))
    throw Error("an image cannot be brought to between {} and {} pixels", least_pixels, most_pixels);
  for (size_t i = 0; i < mean.size(); ++i) {
    if (!std::isfinite(mean[i]) || !std::isnormal(deviation[i]))
      throw Error("a channel cannot have the mean {} and the deviation {}", mean[i], deviation[i]);
  }
}

Config find_processor_config(const fs::path& folder) {
  if (const fs::path path = folder / "processor_config.json"; fs::exists(path)) {
    const Config whole = Config::load(path);
    if (whole.has("image_processor")) return whole.child("image_processor");
  }
  const fs::path path = folder / "preprocessor_config.json";
  return fs::exists(path) ? Config::load(path) : Config();
}

}  // namespace hexlm
