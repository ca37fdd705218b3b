#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/token.hpp"

namespace hexlm {

/// Many short strings in one allocation, by index. An index that was never set holds the empty string.
class StringTable {
 public:
  size_t size() const { return spans_.size(); }

  std::string_view operator[](size_t index) const {
    if (index >= spans_.size()) return {};
    return {pool_.data() + spans_[index].offset, spans_[index].size};
  }

  void set(size_t index, std::string_view text);
  void push_back(std::string_view text) { set(size(), text); }

 private:
  struct Span {
    uint32_t offset = 0;
    uint32_t size = 0;
  };

  std::string pool_;
  std::vector<Span> spans_;
};

/// The names of tokens, in both directions.
class Vocabulary {
 public:
  Vocabulary() = default;

  /// Throws if two tokens have the same name.
  explicit Vocabulary(StringTable names);

  int size() const { return static_cast<int>(names_.size()); }
  std::string_view name_of(Token token) const { return names_[token]; }
  std::optional<Token> find(std::string_view name) const;

 private:
  static constexpr Token kFree = -1;

  size_t slot_of(std::string_view name) const;

  StringTable names_;
  std::vector<Token> slots_ = {kFree};  // open addressing; a power of two, and under half full
};

}  // namespace hexlm
