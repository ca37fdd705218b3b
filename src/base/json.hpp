#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/files.hpp"

// Only declarations: include <nlohmann/json.hpp>, which is slow to compile, in the sources that need it.
namespace hexlm {

using Json = nlohmann::json;

/// Keeps its keys in the order given, and finds them by linear search: for small documents whose order shows.
using OrderedJson = nlohmann::ordered_json;

inline constexpr size_t kMaxJsonBytes = size_t{256} << 20;
inline constexpr int kMaxJsonDepth = 64;

/// Errors begin with `source`, and give the line and column.
Json parse_json(std::string_view text, std::string_view source);
OrderedJson parse_ordered_json(std::string_view text, std::string_view source);

Json read_json(const fs::path& path);
OrderedJson read_ordered_json(const fs::path& path);

/// Bytes that are not UTF-8 become U+FFFD. An indent of -1 gives one line.
std::string format_json(const Json& json, int indent = 2);

void write_json(const fs::path& path, const Json& json, int indent = 2);

}  // namespace hexlm
