#pragma once

#include <map>
#include <string_view>

#include "text/jinja/limits.hpp"
#include "text/jinja/syntax.hpp"

namespace hexlm::jinja {

using Variables = std::map<std::string_view, Value>;

/// Errors begin with the line.
TracedText render(const Block& block, Variables variables, Budget budget);

}  // namespace hexlm::jinja
