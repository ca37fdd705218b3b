#include "text/tokenizer/token_finder.hpp"

#include <algorithm>

#include "text/utf8.hpp"

namespace hexlm {
namespace {

bool touches_word(std::string_view text, TextRange range) {
  return (range.begin > 0 && utf8::is_word(utf8::previous(text, range.begin))) ||
         (range.end < text.size() && utf8::is_word(utf8::next(text, range.end)));
}

}  // namespace

TokenFinder::TokenFinder(std::vector<Entry> entries) : entries_(std::move(entries)) {
  std::erase_if(entries_, [](const Entry& entry) { return entry.text.empty(); });
  std::sort(entries_.begin(), entries_.end(), [](const Entry& a, const Entry& b) { return a.text < b.text; });
  for (const Entry& entry : entries_) first_bytes_.set(static_cast<unsigned char>(entry.text[0]));
}

std::vector<TokenFinder::Found> TokenFinder::find_all(const TracedText& text, const EncodeOptions& options) const {
  const std::string_view view = text.view();
  std::vector<Found> found;
  for (size_t at = 0; at < view.size();) {
    const Entry* entry =
        first_bytes_[static_cast<unsigned char>(view[at])] ? longest_at_start(view.substr(at)) : nullptr;
    if (!entry) {
      ++at;
      continue;
    }
    const AddedToken& token = *entry->token;
    TextRange range = {at, at + entry->text.size()};
    at = range.end;

    const bool typed = text.origin(range.begin) == Origin::Message || text.origin(range.end - 1) == Origin::Message;
    const bool is_barred = token.special && typed && std::ranges::count(options.user_tokens, token.id) == 0;
    if (is_barred && options.left_as_text != nullptr) options.left_as_text->insert(token.id);
    if (is_barred || (token.special && !options.parse_special)) continue;
    if (token.single_word && touches_word(view, range)) continue;
    if (token.lstrip) {
      const size_t taken = found.empty() ? 0 : found.back().range.end;
      range.begin = taken + utf8::skip_backward(view.substr(taken), range.begin - taken, utf8::is_space);
    }
    if (token.rstrip) at = range.end = utf8::skip_forward(view, range.end, utf8::is_space);
    found.push_back({range, token.id});
  }
  return found;
}

// If the last entry that sorts no later than the text is not a prefix of it, any that is lies within what they share.
const TokenFinder::Entry* TokenFinder::longest_at_start(std::string_view text) const {
  for (auto end = entries_.end();;) {
    end = std::partition_point(entries_.begin(), end, [&](const Entry& entry) { return entry.text <= text; });
    if (end == entries_.begin()) return nullptr;
    const Entry& entry = *--end;
    if (text.starts_with(entry.text)) return &entry;
    text = {text.begin(), std::mismatch(text.begin(), text.end(), entry.text.begin(), entry.text.end()).first};
  }
}

}  // namespace hexlm
