#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"

namespace hexlm {

/// The records of a data set, each as JSON: the items of a list, or the lines of JSONL. None if it is plain text.
std::vector<std::string> split_records(std::string_view text, const fs::path& path);

}  // namespace hexlm
