#pragma once

#include "backend/backend.hpp"
#include "graph/reference.hpp"
#include "text/codec.hpp"

namespace hexlm {

struct CalibrationSize {
  int windows = 8;
  int rows = 512;
};

/// Windows spread evenly over a text file, or the conversations of a JSONL file. Throws if it holds too little.
std::vector<Window> read_calibration(const fs::path& path, const TextCodec& codec, CalibrationSize size);

/// Text that the model writes itself, in chat form and plain, in several languages and code. Always the same.
std::vector<Window> sample_calibration(const Model& model, const TextCodec& codec, CalibrationSize size,
                                       Reporter& reporter);

/// The lines of a JSONL file, each a list of messages or an object with "messages" and maybe "tools".
struct Dialogue {
  std::vector<Message> messages;
  std::string tools_json;
};
std::vector<Dialogue> parse_dialogues(std::string_view text, const std::string& source);

}  // namespace hexlm
