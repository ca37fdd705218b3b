#pragma once

#include <span>
#include <string_view>

#include "base/files.hpp"
#include "base/progress.hpp"
#include "base/thread_pool.hpp"
#include "engine/prompt.hpp"
#include "graph/graph.hpp"
#include "quant/storage/storage.hpp"
#include "text/codec.hpp"

// The text and the pictures that a model is calibrated on.
namespace hexlm {

struct CalibrationSize {
  int windows = 0;
  int rows = 0;
};

/// Whether it has over a billion parameters.
bool is_large(const Graph& graph);

/// How many rows the windows are worth as evidence: text that repeats a few tokens counts for less.
int effective_rows(std::span<const Window> windows);

/// At most `count` of them, evenly spaced.
std::vector<Window> spread(const std::vector<Window>& windows, size_t count);

/// Windows spread evenly over the text of a file, or its conversations and texts if it is JSON or JSONL. Text that
/// repeats itself gives fewer. Throws if it holds too little.
std::vector<Window> parse_calibration(const std::string& text, const fs::path& path, const TextCodec& codec,
                                      CalibrationSize size, Reporter& reporter);

/// Text that the model writes itself, roughly quantized, in chat form and plain, in several languages and code. Always
/// the same.
std::vector<Window> sample_calibration(const Graph& graph, const TextCodec& codec, CalibrationSize size,
                                       const Journal& journal, ThreadPool& pool, Reporter& reporter);

/// The short openings that such text starts from, each in a window of at most `rows`.
std::vector<Window> opening_windows(const TextCodec& codec, int rows, bool as_chats = true);

/// For an embedder, which cannot write: plain texts that are made of the openings.
std::vector<Window> joined_openings(const TextCodec& codec, CalibrationSize size);

/// Cutting a text loses the token that an embedder's tokenizer appends, although only its output counts.
void end_in_pooled_token(std::vector<Window>& windows, const TextCodec& codec);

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

/// The start of a text that the model goes on with, or a question that it answers.
struct Opening {
  bool is_question;
  std::string_view text;
};

/// In an order of which any few in a row differ in kind and language.
std::span<const Opening> calibration_openings();

}  // namespace hexlm
