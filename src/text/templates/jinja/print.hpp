#pragma once

#include <optional>
#include <string>

#include "text/templates/jinja/limits.hpp"
#include "text/templates/jinja/value.hpp"

namespace hexlm::jinja {

/// Appends Python's str(value). An undefined value prints nothing.
void print(TracedText& out, const Value& value, Budget& budget);

TracedText to_text(const Value& value, Budget& budget);

/// The arguments of json.dumps, with the defaults of transformers' tojson, which does not escape HTML.
struct JsonStyle {
  bool ensure_ascii = false;
  std::optional<std::string> indent;
  std::string item_separator = ", ";
  std::string key_separator = ": ";
  bool sort_keys = false;
};

TracedText to_json(const Value& value, const JsonStyle& style, Budget& budget);

}  // namespace hexlm::jinja
