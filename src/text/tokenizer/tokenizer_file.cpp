#include "text/tokenizer/tokenizer_file.hpp"

#include <fmt/ranges.h>
#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/strings.hpp"

namespace hexlm {
namespace {

/// Receives the events of the JSON parser. It diverts model.vocab and model.merges into tables, and builds a
/// document of all else.
class TableReader {
 public:
  Json& rest;
  StringTable names;
  StringTable merge_halves;

  explicit TableReader(Json& document) : rest(document) {}

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool binary(Json::binary_t& /*value*/) { return add(nullptr); }

  bool number_unsigned(uint64_t value) {
    if (inside_ != Inside::Vocabulary || value >= kMaxTokens) return add(value);
    if (!names[value].empty())
      throw Error("model.vocab gives the id {} to \"{}\" and \"{}\"", value, names[value], key_);
    if (!key_.empty()) names.set(value, key_);
    return true;
  }

  bool string(std::string& value) {
    if (inside_ == Inside::Pair) {
      merge_halves.push_back(value);
    } else if (const size_t space = value.find(' '); inside_ == Inside::Merges && space != std::string::npos) {
      merge_halves.push_back(std::string_view(value).substr(0, space));
      merge_halves.push_back(std::string_view(value).substr(space + 1));
      ++merges_;
    } else if (inside_ != Inside::Merges || !value.starts_with("#version")) {
      add(value);
    }
    return true;
  }

  bool key(std::string& key) {
    key_ = key;
    if (open_.size() == 1) in_model_ = key == "model";
    return true;
  }

  bool start_object(size_t /*size*/) { return is_table("vocab") ? enter(Inside::Vocabulary) : open(Json::object()); }

  bool start_array(size_t /*size*/) {
    if (inside_ == Inside::Merges) return enter(Inside::Pair);
    return is_table("merges") ? enter(Inside::Merges) : open(Json::array());
  }

  bool end_object() { return end_array(); }

  bool end_array() {
    if (inside_ == Inside::Pair) {
      if (merge_halves.size() != 2 * (merges_ + 1)) throw bad_merge();
      ++merges_;
      return enter(Inside::Merges);
    }
    if (inside_ == Inside::Rest) open_.pop_back();
    return enter(Inside::Rest);
  }

  static bool parse_error(size_t /*at*/, const std::string& /*token*/, const Json::exception& /*error*/) {
    return false;
  }

 private:
  enum class Inside { Rest, Vocabulary, Merges, Pair };

  bool is_table(std::string_view name) const {
    return inside_ == Inside::Rest && in_model_ && open_.size() == 2 && key_ == name;
  }

  bool enter(Inside place) {
    inside_ = place;
    return true;
  }

  Error bad_merge() const { return Error("model.merges[{}] should be two tokens, as \"a b\" or as a pair", merges_); }

  Json& next_place() {
    if (inside_ == Inside::Vocabulary) throw Error("model.vocab[\"{}\"] should be an id below {}", key_, kMaxTokens);
    if (inside_ != Inside::Rest) throw bad_merge();
    if (open_.empty()) return rest;
    return open_.back()->is_array() ? open_.back()->emplace_back() : (*open_.back())[key_];
  }

  bool add(Json value) {
    next_place() = std::move(value);
    return true;
  }

  bool open(Json container) {
    open_.push_back(&(next_place() = std::move(container)));
    return open_.size() <= kMaxJsonDepth;
  }

  std::vector<Json*> open_;
  std::string key_;
  Inside inside_ = Inside::Rest;
  bool in_model_ = false;
  size_t merges_ = 0;
};

void check_tokenizer_size(uint64_t size, std::string_view source) {
  if (size > kMaxJsonBytes) {
    throw Error("{} has {} of JSON; the limit is {}", source, format_bytes(size), format_bytes(kMaxJsonBytes));
  }
}

std::vector<Merge> resolve_merges(const StringTable& halves, const Vocabulary& vocabulary) {
  std::vector<Merge> merges;
  merges.reserve(halves.size() / 2);
  const auto token_of = [&](std::string_view name) {
    if (const auto token = vocabulary.find(name)) return *token;
    throw Error("model.merges[{}] needs the token \"{}\", which model.vocab lacks", merges.size(), name);
  };
  std::string joined;
  for (size_t at = 0; at < halves.size(); at += 2) {
    joined.assign(halves[at]).append(halves[at + 1]);
    merges.push_back({token_of(halves[at]), token_of(halves[at + 1]), token_of(joined)});
  }
  return merges;
}

std::string json_string(std::string_view text) { return format_json(text, -1); }

std::string format_vocabulary(const Vocabulary& vocabulary) {
  std::vector<std::string> entries;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    const std::string_view name = vocabulary.name_of(token);
    if (!name.empty()) entries.push_back(fmt::format("{}:{}", json_string(name), token));
  }
  return fmt::format("{{{}}}", fmt::join(entries, ","));
}

std::string format_merges(const std::vector<Merge>& merges, const Vocabulary& vocabulary) {
  // "a b" is shorter than a pair, but cannot hold a space, and readers take "#version" for a header.
  const bool as_pairs = std::any_of(merges.begin(), merges.end(), [&](const Merge& merge) {
    const std::string_view name = vocabulary.name_of(merge.joined);
    return name.find(' ') != std::string_view::npos || name.starts_with("#version");
  });
  std::vector<std::string> entries;
  for (const Merge& merge : merges) {
    const std::string_view left = vocabulary.name_of(merge.left);
    const std::string_view right = vocabulary.name_of(merge.right);
    entries.push_back(as_pairs ? fmt::format("[{},{}]", json_string(left), json_string(right))
                               : json_string(fmt::format("{} {}", left, right)));
  }
  return fmt::format("[{}]", fmt::join(entries, ","));
}

std::string format_added_tokens(const std::vector<AddedToken>& tokens) {
  std::vector<std::string> entries;
  entries.reserve(tokens.size());
  for (const AddedToken& token : tokens) {
    entries.push_back(fmt::format(
        R"({{"id":{},"content":{},"single_word":{},"lstrip":{},"rstrip":{},"normalized":{},"special":{}}})", token.id,
        json_string(token.content), token.single_word, token.lstrip, token.rstrip, token.normalized, token.special));
  }
  return fmt::format("[{}]", fmt::join(entries, ","));
}

/// Each member but those left out, followed by a comma.
std::string format_members(const Json& object, std::initializer_list<std::string_view> left_out) {
  std::string out;
  for (auto member = object.begin(); member != object.end(); ++member) {
    if (std::find(left_out.begin(), left_out.end(), member.key()) != left_out.end()) continue;
    out += fmt::format("{}:{},", json_string(member.key()), format_json(*member, -1));
  }
  return out;
}

}  // namespace

AddedToken AddedToken::read(Token id, const JsonView& entry) {
  if (entry["content"].text().empty()) throw entry["content"].error("should not be empty");
  const bool special = entry["special"].flag_or(false);
  return {.id = id,
          .content = entry["content"].text(),
          .special = special,
          .normalized = entry["normalized"].flag_or(!special),
          .single_word = entry["single_word"].flag_or(false),
          .lstrip = entry["lstrip"].flag_or(false),
          .rstrip = entry["rstrip"].flag_or(false)};
}

TokenizerFile TokenizerFile::read(const fs::path& path) {
  if (fs::is_regular_file(path)) check_tokenizer_size(fs::file_size(path), path.string());
  return parse(read_text(path), path.string());
}

TokenizerFile TokenizerFile::parse(std::string_view json, std::string_view source) {
  check_tokenizer_size(json.size(), source);
  const auto rest = std::make_shared<Json>();
  TokenizerFile file{.source = std::string(source), .rest = rest};
  TableReader reader(*rest);
  if (!within(source, [&] { return Json::sax_parse(json, &reader); })) {
    parse_json(json, source);  // says what is wrong, and where
    throw Error("{} is not valid JSON", source);
  }

  const JsonView model = file["model"];
  if (!model.is_object()) throw model.error("should describe a BPE model");
  if (model["type"].text_or("BPE") != "BPE") throw model["type"].error("only BPE is supported");
  if (reader.names.size() == 0) throw model["vocab"].error("should map tokens to their ids");
  if (model["merges"]) throw model["merges"].error("should be a list");
  within(source, [&] {
    file.vocabulary = Vocabulary(std::move(reader.names));
    file.merges = resolve_merges(reader.merge_halves, file.vocabulary);
  });
  for (const JsonView& entry : file["added_tokens"].items()) {
    file.added_tokens.push_back(AddedToken::read(entry["id"].token(), entry));
  }
  return file;
}

int TokenizerFile::size() const {
  int size = vocabulary.size();
  for (const AddedToken& token : added_tokens) size = std::max(size, token.id + 1);
  return size;
}

std::string TokenizerFile::format() const {
  return fmt::format(R"({{{}"added_tokens":{},"model":{{{}"vocab":{},"merges":{}}}}})",
                     format_members(*rest, {"added_tokens", "model"}), format_added_tokens(added_tokens),
                     format_members(rest->at("model"), {"vocab", "merges"}), format_vocabulary(vocabulary),
                     format_merges(merges, vocabulary));
}

}  // namespace hexlm
