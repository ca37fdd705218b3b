#pragma once

#include "base/progress.hpp"
#include "base/thread_pool.hpp"
#include "graph/graph.hpp"
#include "quant/storage/journal.hpp"
#include "text/codec.hpp"

namespace hexlm {

struct CalibrationSize {
  int windows = 0;
  int rows = 0;
};

/// How many rows the windows are worth as evidence: text that repeats a few tokens counts for less.
int effective_rows(std::span<const Window> windows);

/// At most `count` of them, evenly spaced.
std::vector<Window> spread(const std::vector<Window>& windows, size_t count);

/// Windows spread evenly over the text of a file, or its conversations and texts if it is JSON or JSONL. Throws if it
/// holds too little.
std::vector<Window> parse_calibration(const std::string& text, const fs::path& path, const TextCodec& codec,
                                      CalibrationSize size, Reporter& reporter);

/// Text that the model writes itself, roughly quantized, in chat form and plain, in several languages and code. Always
/// the same.
std::vector<Window> sample_calibration(const Graph& graph, const TextCodec& codec, CalibrationSize size,
                                       const Journal& journal, ThreadPool& pool, Reporter& reporter);

/// The short openings that such text starts from, each in a window of at most `rows`.
std::vector<Window> opening_windows(const TextCodec& codec, int rows);

}  // namespace hexlm
