#pragma once

#include "base/files.hpp"
#include "engine/prompt.hpp"

// What a vision-language model is calibrated on.
namespace hexlm {

struct CalibrationPictures {
  std::vector<Image> own;     // that weights are fitted to
  std::vector<Image> others;  // of other kinds, which the ranges must hold too
};

/// Some of the pictures in the folder and below it, evenly spread; without a folder, painted ones. Throws if it has
/// none.
CalibrationPictures choose_pictures(const fs::path& folder, const ImageSettings& settings, Reporter& reporter);

/// For the tower, two tiles of each picture, at different scales.
std::vector<Window> tile_windows(const std::vector<Image>& pictures, const ImageSettings& settings);

/// For the text model, a question about each.
std::vector<Window> question_windows(const std::vector<Image>& pictures, const Vision& vision, const Graph& text,
                                     const TextCodec& codec, Reporter& reporter);

}  // namespace hexlm
