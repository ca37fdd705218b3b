#include "base/json.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {
namespace {

void check_json_size(uint64_t size, std::string_view source) {
  if (size > kMaxJsonBytes) {
    throw Error("{} has {} of JSON; the limit is {}", source, format_bytes(size), format_bytes(kMaxJsonBytes));
  }
}

// The parser does not recurse, but copying and printing a document do.
void check_json_depth(std::string_view text, std::string_view source) {
  int depth = 0;
  bool in_string = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (letter == '\\') ++at;
    } else if (letter == '[' || letter == '{') {
      if (++depth > kMaxJsonDepth) throw Error("{} nests deeper than the limit of {} levels", source, kMaxJsonDepth);
    } else if (letter == ']' || letter == '}') {
      --depth;
    }
  }
}

template <class Document>
Document parse_checked(std::string_view text, std::string_view source) {
  if (text.starts_with("version https://git-lfs")) {
    throw Error("{} is a Git LFS pointer, not the file itself", source).with_hint("run `git lfs pull` in its folder.");
  }
  check_json_size(text.size(), source);
  check_json_depth(text, source);
  try {
    return Document::parse(text);
  } catch (const typename Document::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.<id>] <message>"
    throw Error("{} is not valid JSON: {}", source, message.substr(message.find("] ") + 2, 200));
  }
}

std::string read_json_text(const fs::path& path) {
  if (fs::is_regular_file(path)) check_json_size(fs::file_size(path), path.string());
  return read_text(path);
}

}  // namespace

Json parse_json(std::string_view text, std::string_view source) { return parse_checked<Json>(text, source); }

OrderedJson parse_ordered_json(std::string_view text, std::string_view source) {
  return parse_checked<OrderedJson>(text, source);
}

Json read_json(const fs::path& path) { return parse_json(read_json_text(path), path.string()); }

OrderedJson read_ordered_json(const fs::path& path) { return parse_ordered_json(read_json_text(path), path.string()); }

std::string format_json(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

void write_json(const fs::path& path, const Json& json, int indent) {
  write_file(path, format_json(json, indent) + "\n");
}

}  // namespace hexlm
