#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hexlm {

/// "861 B", "91.7 MB": decimal units.
std::string format_bytes(uint64_t bytes);

/// "8 s", "3 min 20 s", "1 h 5 min".
std::string format_duration(double seconds);

std::string join(const std::vector<std::string>& items, std::string_view separator);

/// The items between commas; past `most` of them, "and N more".
std::string format_list(const std::vector<std::string>& items, size_t most = SIZE_MAX);

/// Lines of cells in columns, each as wide as its widest.
std::string format_table(const std::vector<std::vector<std::string>>& rows, std::string_view indent = "  ");

/// The `count` candidates that are the fewest edits away from `name`, nearest first.
std::vector<std::string> nearest_names(std::string_view name, const std::vector<std::string>& candidates, size_t count);

/// One word for a POSIX shell, whatever the text holds.
std::string shell_quoted(std::string_view text);

/// Of a part of a URL. A "%" that no two hex digits follow stays.
std::string percent_decoded(std::string_view text);

/// The bytes of a URL of the form "data:TYPE;base64,...". Throws if it has another.
std::string read_data_url(std::string_view url);

/// An environment variable, unless it is unset or empty.
std::optional<std::string> environment(const char* name);

}  // namespace hexlm
