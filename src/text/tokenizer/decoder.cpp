#include "text/tokenizer/stages.hpp"

#include <charconv>

#include "text/tokenizer/byte_alphabet.hpp"

namespace hexlm {
namespace {

/// What the supported decoders come to.
struct Spelling {
  std::string space_mark;  // stands for a space
  bool byte_level = false;
  bool byte_fallback = false;
  bool spaced = false;  // a space goes between tokens
  bool drops_leading_space = false;
};

Spelling read_spelling(const JsonView& decoder) {
  if (!decoder) return {.spaced = true, .drops_leading_space = true};
  Spelling spelling;
  bool fused = false;
  for (const JsonView& step : decoder.steps("decoders")) {
    const std::string type = step["type"].text();
    if (type == "ByteLevel") {
      spelling.byte_level = true;
    } else if (type == "ByteFallback") {
      spelling.byte_fallback = true;
    } else if (type == "Fuse") {
      fused = true;
    } else if (type == "Metaspace") {
      spelling.space_mark = space_mark_of(step);
      spelling.drops_leading_space = prepend_scheme_of(step) != PrependScheme::Never;
    } else if (type == "Replace") {
      const std::string mark = step["pattern"]["String"].text_or("");
      if (utf8::length(mark) != 1 || step["content"].text() != " " || !spelling.space_mark.empty()) {
        throw step.error("Replace is supported only once, to turn a character into a space");
      }
      spelling.space_mark = mark;
    } else if (type == "Strip") {
      const double start = step["start"].number_or(0);
      if (!fused || step["content"].text() != " " || start > 1 || step["stop"].number_or(0) != 0) {
        throw step.error("Strip is supported only after Fuse, to drop one leading space");
      }
      spelling.drops_leading_space = start == 1;
    } else {
      throw step["type"].error("only ByteLevel, ByteFallback, Fuse, Metaspace, Replace and Strip are supported");
    }
  }
  return spelling;
}

/// The byte that a name such as "<0x0A>" stands for.
std::optional<char> fallback_byte(std::string_view name) {
  if (name.size() != 6 || !name.starts_with("<0x") || !name.ends_with('>')) return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&name[3], &name[5], byte, 16).ptr != &name[5]) return std::nullopt;
  return static_cast<char>(byte);
}

std::string spell_token(std::string_view name, const Spelling& spelling) {
  if (spelling.byte_level) {
    if (auto bytes = byte_alphabet::decode(name)) return std::move(*bytes);
  }
  if (spelling.byte_fallback) {
    if (const auto byte = fallback_byte(name)) return {*byte};
  }
  std::string text = spelling.spaced && !name.empty() ? " " : "";
  while (!name.empty()) {
    const bool marked = !spelling.space_mark.empty() && name.starts_with(spelling.space_mark);
    text += marked ? ' ' : name[0];
    name.remove_prefix(marked ? spelling.space_mark.size() : 1);
  }
  return text;
}

}  // namespace

Decoder::Decoder(const TokenizerFile& file) {
  Spelling spelling = read_spelling(file["decoder"]);
  drops_leading_space = spelling.drops_leading_space;
  for (Token token = 0; token < file.vocabulary.size(); ++token) {
    bytes.push_back(spell_token(file.vocabulary.name_of(token), spelling));
  }
  // An added token is matched against plain text, so the "é" in one is that letter, not the byte 0xE9.
  spelling.byte_level = false;
  for (const AddedToken& token : file.added_tokens) {
    if (file.vocabulary.name_of(token.id) != token.content) bytes.set(token.id, spell_token(token.content, spelling));
  }
}

}  // namespace hexlm
