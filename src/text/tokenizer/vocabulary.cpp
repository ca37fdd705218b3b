#include "text/tokenizer/vocabulary.hpp"

#include <bit>

#include "base/error.hpp"

namespace hexlm {

void StringTable::set(size_t index, std::string_view text) {
  if (index >= spans_.size()) spans_.resize(index + 1);
  spans_[index] = {static_cast<uint32_t>(pool_.size()), static_cast<uint32_t>(text.size())};
  pool_ += text;
}

Vocabulary::Vocabulary(StringTable names)
    : names_(std::move(names)), slots_(std::bit_ceil(2 * names_.size() + 1), kFree) {
  for (Token token = 0; token < size(); ++token) {
    if (names_[token].empty()) continue;
    Token& slot = slots_[slot_of(names_[token])];
    if (slot != kFree) throw Error("\"{}\" has both the id {} and the id {}", names_[token], slot, token);
    slot = token;
  }
}

std::optional<Token> Vocabulary::find(std::string_view name) const {
  const Token token = slots_[slot_of(name)];
  return token == kFree ? std::nullopt : std::optional(token);
}

size_t Vocabulary::slot_of(std::string_view name) const {
  const size_t mask = slots_.size() - 1;
  size_t slot = std::hash<std::string_view>()(name) & mask;
  while (slots_[slot] != kFree && names_[slots_[slot]] != name) slot = (slot + 1) & mask;
  return slot;
}

}  // namespace hexlm
