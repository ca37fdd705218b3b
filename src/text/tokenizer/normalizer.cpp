#include "text/tokenizer/stages.hpp"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "text/tokenizer/pattern.hpp"
#include "text/utf8.hpp"

namespace hexlm {
namespace {

/// NFKD can make a text eleven times as long.
constexpr size_t kMaxGrowth = 32;

struct NormalForm {
  bool compose;
  bool compatibility;

  /// Nothing combines with an ASCII character that follows it, so only the stretches between those need a look.
  TracedText operator()(const TracedText& text) const {
    const std::string_view view = text.view();
    const auto is_ascii = [](char32_t code) { return code < 0x80; };
    TracedText out;
    size_t copied = 0;
    for (size_t end = 0; (end = utf8::skip_forward(view, end, is_ascii)) < view.size();) {
      const size_t begin = end == 0 ? 0 : end - 1;
      end = utf8::skip_forward(view, end, std::not_fn(is_ascii));
      const std::string_view stretch = view.substr(begin, end - begin);
      const std::string normal = normalize(stretch);
      if (normal == stretch) continue;
      const size_t kept = normal[0] == stretch[0] ? 1 : 0;  // it may be the end of a special token
      out.append(text, copied, begin + kept);
      out.append(std::string_view(normal).substr(kept), text.origin(begin, end));
      copied = end;
    }
    out.append(text, copied, text.size());
    return out;
  }

  std::string normalize(std::string_view text) const {
    const auto options = static_cast<utf8proc_option_t>(
        UTF8PROC_STABLE | (compose ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) | (compatibility ? UTF8PROC_COMPAT : 0));
    std::vector<int32_t> codes;
    std::array<int32_t, 18> parts{};  // U+FDFA has that many
    for (size_t at = 0; at < text.size();) {
      const auto code = static_cast<int32_t>(utf8::next(text, at));
      const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
      codes.insert(codes.end(), parts.begin(), parts.begin() + count);
    }
    sort_marks(codes);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
    std::string out;
    for (const int32_t code : codes) utf8::append(out, code);
    return out;
  }

  /// utf8proc would do this too, but in quadratic time.
  static void sort_marks(std::vector<int32_t>& codes) {
    const auto class_of = [](int32_t code) { return utf8proc_get_property(code)->combining_class; };
    const auto is_base = [&](int32_t code) { return class_of(code) == 0; };
    for (auto end = codes.begin(); end != codes.end();) {
      const auto begin = std::find_if_not(end, codes.end(), is_base);
      end = std::find_if(begin, codes.end(), is_base);
      if (end - begin > 1)
        std::stable_sort(begin, end, [&](int32_t a, int32_t b) { return class_of(a) < class_of(b); });
    }
  }
};

struct Prepend {
  std::string prefix;

  TracedText operator()(const TracedText& text) const {
    if (text.empty()) return text;
    TracedText out(prefix);
    out.append(text);
    return out;
  }
};

struct Replace {
  Pattern pattern;
  std::string content;

  TracedText operator()(const TracedText& text) const {
    TracedText out;
    size_t copied = 0;
    for (const auto [begin, end] : pattern.find_all(text.view())) {
      out.append(text, copied, begin);
      out.append(content, text.origin(begin, end));
      copied = end;
    }
    out.append(text, copied, text.size());
    return out;
  }
};

}  // namespace

Normalizer::Normalizer(const JsonView& setting) {
  for (const JsonView& step : setting.steps("normalizers")) {
    const std::string type = step["type"].text();
    if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
      steps_.emplace_back(NormalForm{.compose = type.ends_with('C'), .compatibility = type[2] == 'K'});
    } else if (type == "Prepend") {
      steps_.emplace_back(Prepend{step["prepend"].text()});
    } else if (type == "Replace") {
      steps_.emplace_back(Replace{Pattern::read(step["pattern"]), step["content"].text()});
    } else {
      throw step["type"].error("only NFC, NFD, NFKC, NFKD, Prepend and Replace are supported");
    }
  }
}

TracedText Normalizer::operator()(TracedText text) const {
  const size_t most = kMaxGrowth * (text.size() + 1);
  for (const auto& step : steps_) {
    text = step(text);
    if (text.size() > most)
      throw Error("the normalizer makes a text over {} times as long, which is the limit", kMaxGrowth);
  }
  return text;
}

}  // namespace hexlm
