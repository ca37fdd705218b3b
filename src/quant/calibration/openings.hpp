#pragma once

#include <span>
#include <string_view>

namespace hexlm {

/// The start of a text that the model goes on with, or a question that it answers.
struct Opening {
  bool is_question;
  std::string_view text;
};

/// In an order of which any few in a row differ in kind and language.
std::span<const Opening> calibration_openings();

}  // namespace hexlm
