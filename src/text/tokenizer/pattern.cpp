#include "text/tokenizer/pattern.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>

#include "text/utf8.hpp"

namespace hexlm {
namespace {

// A real pattern goes over a run of white space a few times at most; one that backtracks without end is cut short.
constexpr uint32_t kBaseMatchSteps = 100'000;
constexpr uint32_t kMatchStepsPerByte = 16;

/// What a search writes to. Each thread has its own, so that they can share patterns.
struct Matcher {
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> data{pcre2_match_data_create(1, nullptr),
                                                                           pcre2_match_data_free};
  std::unique_ptr<pcre2_match_context, decltype(&pcre2_match_context_free)> context{pcre2_match_context_create(nullptr),
                                                                                    pcre2_match_context_free};
};

std::string pcre2_message(int code) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(code, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// Whether a closing brace would end a repeat such as {1,3}, and not a property or a character code.
bool ends_in_count(std::string_view expression) {
  const std::string_view before = expression.substr(0, expression.find_last_not_of("0123456789,") + 1);
  return before.ends_with('{') && !before.ends_with(R"(\x{)");
}

/// Rewrites what PCRE2 would read differently from Oniguruma, or refuses it.
std::string to_pcre2_dialect(std::string_view expression) {
  constexpr std::string_view kSpaces = R"(\t-\r\x85\p{Z})";  // PCRE2's own \s also takes U+180E
  std::string out;
  bool in_class = false;
  for (size_t at = 0; at < expression.size(); ++at) {
    const std::string_view pair = expression.substr(at, 2);
    if (pair == R"(\s)") {
      out += in_class ? std::string(kSpaces) : fmt::format("[{}]", kSpaces);
    } else if (pair == R"(\S)" && !in_class) {
      out += fmt::format("[^{}]", kSpaces);
    } else if (pair[0] == '\\') {
      out += pair;
    } else if (in_class && (pair[0] == '[' || pair == "&&")) {
      throw Error("a character class inside another is not supported");
    } else if (!in_class && pair == "}+" && ends_in_count(out)) {
      throw Error("a + after a counted repeat is not supported");
    } else {
      if (pair[0] == '[' || pair[0] == ']') in_class = pair[0] == '[';
      out += pair[0];
    }
    if (pair[0] == '\\') ++at;
  }
  return out;
}

}  // namespace

Pattern Pattern::literal(std::string_view text) {
  Pattern pattern;
  pattern.source_ = text;
  return pattern;
}

Pattern Pattern::regex(std::string_view expression) {
  const std::string translated = to_pcre2_dialect(expression);
  int failure = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C, &failure, &offset, nullptr);
  if (!code) throw Error("{}", pcre2_message(failure));
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // where the system forbids it, PCRE2 interprets instead
  Pattern pattern = literal(expression);
  pattern.code_ = {code, pcre2_code_free};
  return pattern;
}

Pattern Pattern::read(const JsonView& setting) {
  if (const JsonView string = setting["String"]) {
    if (string.text().empty()) throw string.error("should not be empty");
    return literal(string.text());
  }
  const std::string expression = setting["Regex"].text();
  try {
    return regex(expression);
  } catch (const Error& error) {
    throw setting["Regex"].error(fmt::format("cannot be compiled: {}", error.what()));
  }
}

std::vector<TextRange> Pattern::find_all(std::string_view text) const {
  if (code_) return match_all(text);
  std::vector<TextRange> matches;
  for (size_t at = 0; (at = utf8::find(text, source_, at)) != std::string_view::npos; at += source_.size()) {
    matches.push_back({at, at + source_.size()});
  }
  return matches;
}

std::vector<TextRange> Pattern::match_all(std::string_view text) const {
  thread_local const Matcher matcher;
  pcre2_set_match_limit(matcher.context.get(), kBaseMatchSteps + kMatchStepsPerByte * text.size());
  const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(matcher.data.get());
  std::vector<TextRange> matches;
  for (size_t at = 0; !text.empty();) {
    const int status = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                                   PCRE2_NO_UTF_CHECK, matcher.data.get(), matcher.context.get());
    if (status == PCRE2_ERROR_NOMATCH) break;
    if (status < 0) throw Error("the tokenizer's pattern {} fails on this text: {}", source_, pcre2_message(status));
    const TextRange match = {std::clamp(bounds[0], at, bounds[1]), bounds[1]};
    const bool empty = match.begin == match.end;
    if (!empty || matches.empty() || matches.back().end != match.end) matches.push_back(match);
    at = match.end;
    if (at == text.size()) break;
    if (empty) utf8::next(text, at);
  }
  return matches;
}

}  // namespace hexlm
