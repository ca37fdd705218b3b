#include "quant/calibration/calibration.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "engine/vision.hpp"
#include "image/image.hpp"
#include "image/layout.hpp"

namespace hexlm {
namespace {

constexpr size_t kPictures = 8;
constexpr int kKindsOfPainting = 4;
constexpr int kViewTokens = 256;

std::vector<Image> paintings(int count) {
  constexpr std::array<Extent2D, 3> kSizes = {{{768, 576}, {576, 768}, {768, 432}}};
  std::vector<Image> all;
  while (std::ssize(all) < count)
    all.push_back(paint_picture(static_cast<int>(all.size()), kSizes[all.size() % kSizes.size()]));
  return all;
}

std::vector<fs::path> pictures_in(const fs::path& folder) {
  std::vector<fs::path> files;
  for (fs::recursive_directory_iterator entry(folder); entry != fs::end(entry); ++entry) {
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();  // such as thumbnails, or what macOS adds to an archive
    } else if (entry->is_regular_file() && has_image_suffix(entry->path())) {
      files.push_back(entry->path());
    }
  }
  std::ranges::sort(files);
  return files;
}

/// No view needs more, and several photos at full size would fill the memory.
Image shrunk(Image image) {
  constexpr double kMostSide = 2048;
  const double factor = std::min(1.0, kMostSide / std::max(image.size.width, image.size.height));
  const auto scaled = [&](int side) { return std::max(1, static_cast<int>(side * factor)); };
  const Extent2D size = {scaled(image.size.width), scaled(image.size.height)};
  return resize(std::move(image), size, Filter::Bicubic);
}

}  // namespace

CalibrationPictures choose_pictures(const fs::path& folder, const ImageSettings& settings, Reporter& reporter) {
  if (folder.empty()) return {paintings(kPictures)};
  const std::vector<fs::path> files = pictures_in(folder);
  CalibrationPictures chosen{.others = paintings(kKindsOfPainting)};
  const size_t count = std::min(kPictures, files.size());
  for (size_t i = 0; i < count; ++i) {
    // The first of its share of the files that can be used.
    for (size_t at = i * files.size() / count; at < (i + 1) * files.size() / count; ++at) {
      try {
        Image picture = shrunk(read_image(files[at]));
        lay_out_image(picture.size, settings, 0);
        chosen.own.push_back(std::move(picture));
        break;
      } catch (const Error& error) {
        reporter.note(fmt::format("left out {}: {}", files[at].filename().string(), error.what()));
      }
    }
  }
  if (chosen.own.empty()) {
    throw Error("{} holds no usable JPEG, PNG or WebP picture", folder.string())
        .with_hint("without it, hexlm paints pictures of its own.");
  }
  if (chosen.own.size() < files.size())
    reporter.note(fmt::format("calibrating on {} of the {} pictures", chosen.own.size(), files.size()));
  return chosen;
}

std::vector<Window> tile_windows(const std::vector<Image>& pictures, const ImageSettings& settings) {
  std::vector<Window> windows;
  for (const Image& picture : pictures) {
    const auto tiles_within = [&](int tokens) {
      return cut_into_tiles(picture, lay_out_image(picture.size, settings, tokens), settings);
    };
    const std::vector<Image> tiles = tiles_within(settings.tile != 0 ? 0 : kViewTokens);
    const auto add = [&](const Image& tile) { windows.push_back(window_of_patches(cut_into_patches(tile, settings))); };
    add(tiles.back());
    add(settings.tile != 0 ? tiles[windows.size() * 5 % tiles.size()] : tiles_within(kViewTokens / 4).back());
  }
  return windows;
}

std::vector<Window> question_windows(const std::vector<Image>& pictures, const Vision& vision, const Graph& text,
                                     const TextCodec& codec, Reporter& reporter) {
  constexpr std::array kQuestions = {"Describe this image in detail.", "What does the text say?",
                                     "Which colours do you see, and where?", "How many shapes are there?"};
  const int tile_side = vision.settings().tile / vision.settings().token_side();
  const int most_tokens = std::max(tile_side * tile_side, std::min(kViewTokens, text.max_context / 2));
  std::vector<Window> windows;
  for (const Image& image : pictures) {
    const char* question = kQuestions[windows.size() % kQuestions.size()];
    windows.push_back(
        question_about(vision.prepare(image, most_tokens, reporter), question, codec).window(text, reporter));
  }
  return windows;
}

}  // namespace hexlm
