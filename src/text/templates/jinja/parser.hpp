#pragma once

#include <string_view>

#include "text/templates/jinja/syntax.hpp"

namespace hexlm::jinja {

/// Errors about the syntax begin with the line.
Block parse(std::string_view source);

}  // namespace hexlm::jinja
