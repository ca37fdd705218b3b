#pragma once

#include <optional>
#include <string>

namespace hexlm {

/// The usual spellings of one of JSON Schema's formats, as a regular expression. Nothing for a format that binds
/// nothing.
std::optional<std::string> pattern_of_format(std::string_view format);

}  // namespace hexlm
