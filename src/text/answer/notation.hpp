#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

// JSON's values as models write them in their calls. One description gives the writer, the reader and the grammar.
namespace hexlm {

/// What stands on either side of a string.
struct Quote {
  std::string mark;         // if there is none, the string runs up to the `after_value` of the object that it is in
  bool has_escapes = true;  // JSON's, and one for the mark; without them, the string cannot hold what ends it
};

/// How values are written at one depth. The defaults are JSON's.
struct Punctuation {
  // An object is: open, members between separators, close. A member is: before_key, key, after_key, value, after_value.
  std::string open = "{";
  std::string before_key;
  std::string after_key = ":";
  std::string after_value;
  std::string separator = ",";
  std::string close = "}";
  bool quotes_keys = true;  // as strings of the next depth
  bool is_spaced = true;    // white space may stand where people put it in JSON

  std::vector<Quote> quotes = {{"\""}};
  bool has_python_words = false;  // True, False and None, beside JSON's
};

class Notation {
 public:
  /// JSON.
  Notation() = default;
  /// From the outermost value inwards. The last holds for all that lie deeper.
  explicit Notation(std::vector<Punctuation> depths) : depths_(std::move(depths)) {}

  int depths() const { return static_cast<int>(depths_.size()); }
  int below(int depth) const { return std::min(depth + 1, depths() - 1); }
  const Punctuation& operator[](int depth) const { return depths_[depth]; }

  /// What ends a string in that quote.
  const std::string& end_of(const Quote& quote, int depth) const;

  /// Way 0 is the usual one, and way 1 has the other quotes and words, where there are any. These throw at a text that
  /// could not be read back.
  std::string write(const OrderedJson& value, int depth = 0, int way = 0) const;
  std::string write_key(const std::string& key, int depth, int way = 0) const;
  static constexpr int kWays = 2;

  struct Reading {
    std::string json;                   // as far as the text goes
    size_t length = std::string::npos;  // of the value in the text, once it is whole
  };

  /// Reads the value that the text begins with. A string without quotes that looks like another value is taken for that
  /// one, wherever `can_go_on` allows the JSON to begin so.
  Reading read(std::string_view text, const std::function<bool(std::string_view json)>& can_go_on = {}) const;

 private:
  std::string write_string(const std::string& text, int depth, int way) const;

  std::vector<Punctuation> depths_{1};
};

}  // namespace hexlm
