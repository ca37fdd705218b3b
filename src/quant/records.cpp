#include "quant/records.hpp"

#include <nlohmann/json.hpp>

#include "base/json.hpp"

namespace hexlm {

std::vector<std::string> split_records(std::string_view text, const fs::path& path) {
  const size_t start = text.find_first_not_of(" \t\n");
  if (start == std::string_view::npos || (text[start] != '{' && text[start] != '[')) return {};
  text.remove_prefix(start);
  std::vector<std::string> records;
  if (Json::accept(text)) {
    const OrderedJson whole = parse_ordered_json(text, path.string());
    if (!whole.is_array() || whole.empty() || whole[0].contains("role")) return {whole.dump()};
    for (const OrderedJson& record : whole) records.push_back(record.dump());
    return records;
  }
  if (!Json::accept(text.substr(0, text.find('\n'))) && !path.extension().string().starts_with(".json")) return {};
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), line.size() + 1));
    if (line.find_first_not_of(" \t") != std::string_view::npos) records.emplace_back(line);
  }
  return records;
}

}  // namespace hexlm
