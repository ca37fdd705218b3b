#include "grammar/grammar.hpp"

#include <map>

#include "base/error.hpp"

namespace hexlm {

RuleId Grammar::add(Rule rule) {
  constexpr size_t kMostRules = 1'000'000;
  if (rules_.size() == kMostRules) throw Error("the schema is too large: it takes over {} rules", kMostRules);
  rules_.push_back(std::move(rule));
  return static_cast<RuleId>(rules_.size()) - 1;
}

RuleId Grammar::byte_in(std::string_view ranges) {
  Rule rule{Rule::Kind::Byte};
  for (size_t i = 0; i + 1 < ranges.size(); i += 2) {
    for (int byte = static_cast<uint8_t>(ranges[i]); byte <= static_cast<uint8_t>(ranges[i + 1]); ++byte)
      rule.bytes.set(byte);
  }
  return add(std::move(rule));
}

RuleId Grammar::literal(std::string_view text) {
  std::vector<RuleId> parts;
  parts.reserve(text.size());
  for (const char byte : text) parts.push_back(byte_in(std::string(2, byte)));
  return sequence(std::move(parts));
}

RuleId Grammar::up_to(std::string_view marker, RuleId rest, bool may_end) {
  // A rule for each count of the marker's bytes that the text ends with.
  std::vector<RuleId> states;
  while (states.size() < marker.size()) states.push_back(declare());
  states.push_back(rest);
  for (size_t seen = 0; seen < marker.size(); ++seen) {
    std::map<size_t, Rule> ways;
    for (int byte = 0; byte < 256; ++byte) {
      std::string ending = std::string(marker.substr(0, seen)) + static_cast<char>(byte);
      while (!marker.starts_with(ending)) ending.erase(0, 1);
      ways.try_emplace(ending.size(), Rule{Rule::Kind::Byte}).first->second.bytes.set(byte);
    }
    for (const auto& [next, bytes] : ways) extend(states[seen], sequence({add(bytes), states[next]}));
    if (may_end) extend(states[seen], sequence({}));
  }
  return states.front();
}

RuleId Grammar::not_beginning_with(const std::vector<std::string>& texts) {
  const RuleId anything = repeat(add({Rule::Kind::Byte, {}, ~std::bitset<256>()}), 0, Rule::kUnbounded);
  std::map<std::string, std::bitset<256>> next_bytes;  // for each proper beginning of a text
  for (const std::string& text : texts) {
    for (size_t size = 0; size < text.size(); ++size)
      next_bytes[text.substr(0, size)].set(static_cast<uint8_t>(text[size]));
  }
  std::vector<RuleId> ways;
  ways.reserve(next_bytes.size());
  for (const auto& [beginning, bytes] : next_bytes)
    ways.push_back(sequence({literal(beginning), optional(sequence({add({Rule::Kind::Byte, {}, ~bytes}), anything}))}));
  return choice(ways);
}

}  // namespace hexlm
