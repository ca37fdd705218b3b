#include "grammar/grammar.hpp"

#include <map>

#include "base/error.hpp"
#include "base/functional.hpp"
#include "text/answer/tools.hpp"

namespace hexlm {
namespace {

constexpr std::string_view kSpaceRanges = "  \t\n\r\r";

}  // namespace

size_t Grammar::RuleHash::operator()(const Rule& rule) const {
  const std::string_view parts(reinterpret_cast<const char*>(rule.parts.data()), rule.parts.size() * sizeof(RuleId));
  return std::hash<std::string_view>()(parts) + std::hash<std::bitset<256>>()(rule.bytes) + rule.most;
}

RuleId Grammar::add(Rule rule) {
  if (const auto known = ids_.find(rule); known != ids_.end()) return known->second;
  const RuleId id = append(rule);
  return ids_[std::move(rule)] = id;
}

RuleId Grammar::append(Rule rule) {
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
  return sequence(map_to_vector(text, [&](char byte) { return byte_in(std::string(2, byte)); }));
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

RuleId Grammar::spaced(std::string_view text) {
  constexpr int kLongestGap = 24;
  const RuleId gap = repeat(byte_in(kSpaceRanges), 0, kLongestGap);
  return sequence(map_to_vector(text, [&](char byte) { return byte == kGap ? gap : byte_in(std::string(2, byte)); }));
}

RuleId Grammar::not_beginning_with(const std::vector<std::string>& texts) {
  struct Beginning {
    RuleId rule = 0;
    std::bitset<256> next_bytes;
    bool has_gap = false;
  };
  std::map<std::string, Beginning> beginnings;  // the proper ones of each text, without their gaps
  for (const std::string& text : texts) {
    std::string read;
    for (const char byte : text) {
      const auto [entry, is_new] = beginnings.try_emplace(read);
      if (is_new) entry->second.rule = declare();
      entry->second.has_gap = entry->second.has_gap || byte == kGap;
      if (byte != kGap) entry->second.next_bytes.set(static_cast<uint8_t>(read.append(1, byte).back()));
    }
  }
  const RuleId anything = repeat(add({Rule::Kind::Byte, {}, ~std::bitset<256>()}), 0, Rule::kUnbounded);
  const RuleId space = byte_in(kSpaceRanges);
  for (const auto& [read, beginning] : beginnings) {
    const auto& [rule, next_bytes, has_gap] = beginning;
    const RuleId stray = add({Rule::Kind::Byte, {}, ~(has_gap ? next_bytes | rules_[space].bytes : next_bytes)});
    extend(rule, optional(sequence({stray, anything})));
    if (has_gap) extend(rule, sequence({space, rule}));
    if (!read.empty())
      extend(beginnings.at(read.substr(0, read.size() - 1)).rule,
             sequence({literal(read.substr(read.size() - 1)), rule}));
  }
  return beginnings.at("").rule;
}

}  // namespace hexlm
