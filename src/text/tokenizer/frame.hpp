#pragma once

#include "text/json_view.hpp"

namespace hexlm {

/// The tokens that a post-processor puts around a text.
struct Frame {
  Tokens before;
  Tokens after;

  static Frame read(const JsonView& post_processor, int vocabulary_size);
};

}  // namespace hexlm
