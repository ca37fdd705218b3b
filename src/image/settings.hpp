#pragma once

#include <array>
#include <string>

#include "base/fields.hpp"
#include "base/token.hpp"
#include "formats/config.hpp"
#include "image/image.hpp"

namespace hexlm {

/// How a model wants its images. A family gives the geometry and its defaults, and `read` lays the processor's file
/// over them.
struct ImageSettings {
  Token token = 0;  // the template writes one for each image, and the prompt has one for each row of its embeddings

  int patch = 0;   // pixels on a side
  int merge = 1;   // patches on a side of a token
  int frames = 1;  // how often a patch holds each channel, for towers that also take videos
  int window = 0;  // tokens on a side of the windows that some attention keeps to; 0 if none does

  Filter filter = Filter::Bicubic;
  std::array<float, Image::kChannels> mean = {};  // of bytes
  std::array<float, Image::kChannels> deviation = {};

  // Without tiles, an image keeps its proportions, and its area is brought within these.
  int64_t least_pixels = 0;
  int64_t most_pixels = 0;

  // With tiles, it is stretched over a grid of them, and an overview of one tile follows.
  int tile = 0;
  int longest_side = 0;
  bool splits = true;       // else there is only the overview
  std::string before_tile;  // with {row} and {column}, which count from 1
  std::string after_row;
  std::string after_grid;
  std::string before_overview;
  std::string after_image;
  HEXLM_FIELDS(token, patch, merge, frames, window, filter, mean, deviation, least_pixels, most_pixels, tile,
               longest_side, splits, before_tile, after_row, after_grid, before_overview, after_image)

  /// `processor` is preprocessor_config.json, or its like.
  ImageSettings read(const Config& processor) const;
  /// Throws unless the numbers go together.
  void check() const;

  int token_side() const { return patch * merge; }
  int patch_values() const { return Image::kChannels * frames * patch * patch; }
};

/// The image processor's settings in a model's folder, wherever transformers has put them. Empty if there are none.
Config find_processor_config(const fs::path& folder);

}  // namespace hexlm
