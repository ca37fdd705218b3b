#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/json_view.hpp"

struct pcre2_real_code_8;

namespace hexlm {

struct TextRange {
  size_t begin;
  size_t end;
};

/// What a tokenizer looks for: a string, or a regular expression in Oniguruma's dialect. Cheap to copy.
class Pattern {
 public:
  static Pattern literal(std::string_view text);
  static Pattern regex(std::string_view expression);

  /// From {"String": ...} or {"Regex": ...}.
  static Pattern read(const JsonView& setting);

  /// Every match, in order and without overlap. The text must be UTF-8.
  std::vector<TextRange> find_all(std::string_view text) const;

 private:
  std::vector<TextRange> match_all(std::string_view text) const;

  std::string source_;
  std::shared_ptr<pcre2_real_code_8> code_;  // null for a literal
};

}  // namespace hexlm
