#pragma once

#include "text/tokenizer/tokenizer_file.hpp"

namespace hexlm {

/// The decoder of a tokenizer.json, worked out for every token in advance, so that decoding is concatenation.
struct Decoder {
  StringTable bytes;  // by token
  bool drops_leading_space = false;

  explicit Decoder(const TokenizerFile& file);
};

}  // namespace hexlm
