#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/token.hpp"

namespace hexlm {

/// Eight times the largest vocabulary in use.
inline constexpr int kMaxTokens = 1 << 21;

/// A place in a JSON document, which must outlive it. Reading it as the wrong type throws an error that names the
/// file and the key. A missing key reads as null.
class JsonView {
 public:
  JsonView(const Json& document, std::string_view source) : json_(&document), source_(source) {}

  /// Whether it is not null.
  explicit operator bool() const;
  bool is_text() const;
  bool is_list() const;
  bool is_object() const;

  const std::string& text() const;
  std::string text_or(std::string_view fallback) const;
  bool flag_or(bool fallback) const;
  double number_or(double fallback) const;
  Token token() const;

  // Null counts as an empty object or list.
  JsonView operator[](std::string_view key) const;
  std::vector<std::string> keys() const;
  std::vector<JsonView> items() const;

  /// The steps of a stage of a tokenizer, where a step of type Sequence holds more of them under `key`.
  std::vector<JsonView> steps(std::string_view key) const;

  /// "tokenizer.json: model.type".
  std::string place() const;

  /// "<place> is <value>, but <expectation>".
  Error error(std::string_view expectation) const;

 private:
  JsonView child(const Json& json, std::string path) const;

  const Json* json_;
  std::string source_;
  std::string path_;
};

}  // namespace hexlm
