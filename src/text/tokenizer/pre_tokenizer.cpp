#include "text/tokenizer/stages.hpp"

#include <span>

#include "text/tokenizer/byte_alphabet.hpp"
#include "text/tokenizer/pattern.hpp"

namespace hexlm {

class PreTokenizer::Next {
 public:
  Next(std::span<const Step> steps, const WordSink& sink) : steps_(steps), sink_(sink) {}

  void operator()(Piece piece) const {
    if (piece.text.empty()) return;
    if (steps_.empty()) return sink_(piece.text);
    steps_.front()(piece, Next(steps_.subspan(1), sink_));
  }

 private:
  std::span<const Step> steps_;
  const WordSink& sink_;
};

namespace {

using Piece = PreTokenizer::Piece;
using NextStep = PreTokenizer::Next;

/// GPT-2's, which a ByteLevel step implies.
constexpr std::string_view kByteLevelWords =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// What becomes of a delimiter.
enum class Delimiter { Isolated, Removed, MergedWithPrevious, MergedWithNext, Contiguous };

Delimiter read_delimiter(const JsonView& behavior) {
  if (behavior.text() == "Isolated") return Delimiter::Isolated;
  if (behavior.text() == "Removed") return Delimiter::Removed;
  if (behavior.text() == "MergedWithPrevious") return Delimiter::MergedWithPrevious;
  if (behavior.text() == "MergedWithNext") return Delimiter::MergedWithNext;
  if (behavior.text() == "Contiguous") return Delimiter::Contiguous;
  throw behavior.error("should be Isolated, Removed, MergedWithPrevious, MergedWithNext or Contiguous");
}

struct Split {
  Pattern pattern;
  Delimiter delimiter = Delimiter::Isolated;
  bool invert = false;  // the delimiters are what the pattern does not match

  /// Whether two neighbouring parts stay in one piece.
  bool joins(bool left_delimits, bool right_delimits) const {
    switch (delimiter) {
      case Delimiter::MergedWithPrevious: return !left_delimits && right_delimits;
      case Delimiter::MergedWithNext: return left_delimits && !right_delimits;
      case Delimiter::Contiguous: return left_delimits == right_delimits;
      default: return false;
    }
  }

  void operator()(Piece piece, const NextStep& next) const {
    TextRange open = {0, 0};
    bool last_delimits = false;
    const auto close = [&] {
      if (delimiter != Delimiter::Removed || !last_delimits) {
        next({piece.text.substr(open.begin, open.end - open.begin), piece.starts_prompt && open.begin == 0});
      }
      open.begin = open.end;
    };
    const auto add_part = [&](size_t end, bool delimits) {
      if (!joins(last_delimits, delimits)) close();
      open.end = end;
      last_delimits = delimits;
    };
    for (const auto [begin, end] : pattern.find_all(piece.text)) {
      if (begin > open.end) add_part(begin, invert);
      add_part(end, !invert);
    }
    if (open.end < piece.text.size()) add_part(piece.text.size(), invert);
    close();
  }
};

struct MarkSpaces {
  std::string mark;
  PrependScheme scheme;

  void operator()(Piece piece, const NextStep& next) const {
    const bool wanted = scheme == PrependScheme::Always || (scheme == PrependScheme::First && piece.starts_prompt);
    std::string marked = wanted && !piece.text.starts_with(' ') && !piece.text.starts_with(mark) ? mark : "";
    for (const char& byte : piece.text) marked += byte == ' ' ? std::string_view(mark) : std::string_view(&byte, 1);
    next({marked, piece.starts_prompt});
  }
};

void spell_bytes(Piece piece, const NextStep& next) { next({byte_alphabet::encode(piece.text), piece.starts_prompt}); }

}  // namespace

PrependScheme prepend_scheme_of(const JsonView& metaspace) {
  const JsonView scheme = metaspace["prepend_scheme"];
  const std::string name = scheme.text_or(metaspace["add_prefix_space"].flag_or(true) ? "always" : "never");
  if (name == "always") return PrependScheme::Always;
  if (name == "first") return PrependScheme::First;
  if (name == "never") return PrependScheme::Never;
  throw scheme.error("should be always, first or never");
}

std::string space_mark_of(const JsonView& metaspace) {
  const JsonView mark = metaspace["replacement"];
  if (utf8::length(mark.text()) != 1) throw mark.error("should be one character");
  return mark.text();
}

PreTokenizer::PreTokenizer(const JsonView& setting) {
  bool byte_level = false;
  for (const JsonView& step : setting.steps("pretokenizers")) {
    const std::string type = step["type"].text();
    if (type == "ByteLevel") {
      if (std::exchange(byte_level, true)) throw step["type"].error("an earlier step is ByteLevel too");
      if (step["add_prefix_space"].flag_or(true)) steps_.emplace_back(MarkSpaces{" ", PrependScheme::Always});
      if (step["use_regex"].flag_or(true)) steps_.emplace_back(Split{Pattern::regex(kByteLevelWords)});
      steps_.emplace_back(spell_bytes);
    } else if (type == "Split") {
      steps_.emplace_back(
          Split{Pattern::read(step["pattern"]), read_delimiter(step["behavior"]), step["invert"].flag_or(false)});
    } else if (type == "Digits") {
      steps_.emplace_back(Split{Pattern::regex(step["individual_digits"].flag_or(false) ? R"(\p{N})" : R"(\p{N}+)")});
    } else if (type == "Metaspace") {
      const std::string mark = space_mark_of(step);
      steps_.emplace_back(MarkSpaces{mark, prepend_scheme_of(step)});
      if (step["split"].flag_or(true)) steps_.emplace_back(Split{Pattern::literal(mark), Delimiter::MergedWithNext});
    } else {
      throw step["type"].error("only ByteLevel, Split, Digits and Metaspace are supported");
    }
  }
}

void PreTokenizer::split(Piece piece, const WordSink& sink) const { Next(steps_, sink)(piece); }

}  // namespace hexlm
