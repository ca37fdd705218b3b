#include "formats/records.hpp"

#include <nlohmann/json.hpp>

#include "base/json.hpp"

namespace hexlm {
namespace {

/// Prose may begin with "[1]", which is JSON too.
bool holds_objects(std::string_view text) { return text.find('{') != std::string_view::npos && Json::accept(text); }

}  // namespace

std::vector<std::string> split_records(std::string_view text, const fs::path& path) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\n")));
  const std::string_view first_line = text.substr(0, text.find('\n'));
  std::vector<std::string> records;
  // A list that is not on one line is no JSONL, so its own error is the one to give.
  if (holds_objects(text) || (path.extension() == ".json" && first_line.size() == 1)) {
    const OrderedJson whole = parse_ordered_json(text, path.string());
    if (!whole.is_array() || whole.empty() || whole[0].contains("role")) return {whole.dump()};
    for (const OrderedJson& record : whole) records.push_back(record.dump());
    return records;
  }
  if (!holds_objects(first_line) && !path.extension().string().starts_with(".json")) return {};
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (line.find_first_not_of(" \t") != std::string_view::npos) records.emplace_back(line);
  }
  return records;
}

}  // namespace hexlm
