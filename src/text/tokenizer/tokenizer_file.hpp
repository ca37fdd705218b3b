#pragma once

#include <memory>
#include <string>
#include <vector>

#include "text/json_view.hpp"
#include "text/tokenizer/vocabulary.hpp"

namespace hexlm {

/// Two neighbours that BPE joins into one token.
struct Merge {
  Token left;
  Token right;
  Token joined;
};

/// A token that is cut out of the text before BPE sees the rest.
struct AddedToken {
  Token id = 0;
  std::string content;
  bool special = false;
  bool normalized = false;   // is looked for after normalization, not before
  bool single_word = false;  // is not looked for inside a word
  bool lstrip = false;       // swallows the white space before it
  bool rstrip = false;       // and after it

  static AddedToken read(Token id, const JsonView& entry);
};

/// What a tokenizer.json holds. The large tables never become JSON values, which would take most of a load's time.
struct TokenizerFile {
  std::string source;
  Vocabulary vocabulary;
  std::vector<Merge> merges;  // the most urgent first
  std::vector<AddedToken> added_tokens;
  std::shared_ptr<const Json> rest;

  static TokenizerFile read(const fs::path& path);
  static TokenizerFile parse(std::string_view json, std::string_view source);

  /// A top-level key of the rest, such as "normalizer".
  JsonView operator[](std::string_view key) const { return JsonView(*rest, source)[key]; }

  /// One more than the largest id.
  int size() const;

  /// As minified JSON.
  std::string format() const;
};

}  // namespace hexlm
