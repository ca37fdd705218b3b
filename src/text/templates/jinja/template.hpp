#pragma once

#include <ctime>
#include <map>
#include <string_view>

#include "text/templates/jinja/limits.hpp"
#include "text/templates/jinja/syntax.hpp"

namespace hexlm::jinja {

/// Errors about the syntax begin with the line.
Block parse(std::string_view source);

using Variables = std::map<std::string_view, Value>;

/// Errors begin with the line.
TracedText render(const Block& block, Variables variables, Budget budget, const std::tm& now);

}  // namespace hexlm::jinja
