#pragma once

#include "text/setting.hpp"

namespace hexlm {

/// The tokens that a post-processor puts around a text.
struct Frame {
  Tokens before;
  Tokens after;

  static Frame read(const Setting& post_processor, int vocabulary_size);
};

}  // namespace hexlm
