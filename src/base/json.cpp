#include "base/json.hpp"

#include <nlohmann/json.hpp>
#include <unordered_map>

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

/// The library's own builder searches an ordered object for each key that it adds, which takes quadratic time.
class OrderedBuilder {
 public:
  static OrderedJson parse(std::string_view text) {
    OrderedBuilder builder;
    builder.start_array(0);
    OrderedJson::sax_parse(text, &builder);
    return std::move(builder.open_.back().values.front());
  }

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  static bool binary(OrderedJson::binary_t& /*value*/) { return false; }
  template <class Exception>
  static bool parse_error(size_t /*position*/, const std::string& /*token*/, const Exception& error) {
    throw error;
  }

  bool start_array(size_t /*size*/) {
    open_.emplace_back();
    return true;
  }
  bool end_array() { return close(std::move(open_.back().values)); }

  bool start_object(size_t size) { return start_array(size); }
  bool key(std::string& name) {
    open_.back().keys.push_back(std::move(name));
    return true;
  }
  bool end_object() {
    auto& [keys, values] = open_.back();
    OrderedJson::object_t members;
    members.reserve(keys.size());
    std::unordered_map<std::string_view, OrderedJson*> places;
    for (size_t at = 0; at < keys.size(); ++at) {
      OrderedJson*& place = places[keys[at]];
      if (place == nullptr) place = &members.emplace_back(keys[at], nullptr).second;
      *place = std::move(values[at]);
    }
    return close(std::move(members));
  }

 private:
  struct Open {
    std::vector<std::string> keys;
    OrderedJson::array_t values;
  };

  bool add(OrderedJson value) {
    open_.back().values.push_back(std::move(value));
    return true;
  }
  bool close(OrderedJson whole) {
    open_.pop_back();
    return add(std::move(whole));
  }

  std::vector<Open> open_;
};

template <class Parser>
auto parse_checked(std::string_view text, std::string_view source) {
  if (text.starts_with("version https://git-lfs")) {
    throw Error("{} is a Git LFS pointer, not the file itself", source).with_hint("run `git lfs pull` in its folder.");
  }
  check_json_size(text.size(), source);
  check_json_depth(text, source);
  try {
    return Parser::parse(text);
  } catch (const Json::exception& error) {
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
  return parse_checked<OrderedBuilder>(text, source);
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
