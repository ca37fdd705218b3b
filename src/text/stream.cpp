#include "text/stream.hpp"

#include <algorithm>

#include "text/utf8.hpp"

namespace hexlm {

size_t unfinished_match(std::string_view text, std::string_view stop) {
  size_t at = text.size() - std::min(text.size(), stop.size());
  while (!stop.starts_with(text.substr(at))) ++at;
  return at;
}

TextStream::TextStream(const Tokenizer& tokenizer, std::vector<std::string> stop_strings, TextStart start)
    : tokenizer_(tokenizer),
      stop_strings_(std::move(stop_strings)),
      drop_space_(start == TextStart::Fresh && tokenizer.drops_leading_space()) {
  std::erase(stop_strings_, "");
  for (const std::string& stop : stop_strings_) utf8::check(stop, "a stop string");
}

std::string TextStream::push(Token token, bool may_stop) {
  if (stopped_ || tokenizer_.is_special(token)) return {};
  std::string_view bytes = tokenizer_.bytes_of(token);
  if (!bytes.empty() && std::exchange(drop_space_, false) && bytes[0] == ' ') bytes.remove_prefix(1);
  bytes_ += bytes;
  return release(/*at_end=*/false, may_stop);
}

std::string TextStream::finish() { return stopped_ ? std::string() : release(/*at_end=*/true, /*may_stop=*/true); }

std::string TextStream::release(bool at_end, bool may_stop) {
  bytes_.erase(0, utf8::append_repaired(held_, bytes_, at_end));
  if (!may_stop) return std::exchange(held_, {});

  size_t certain = std::string::npos;
  for (const std::string& stop : stop_strings_) certain = std::min(certain, utf8::find(held_, stop));
  stopped_ = certain != std::string::npos;
  if (!stopped_ && !at_end) {
    for (const std::string& stop : stop_strings_) certain = std::min(certain, unfinished_match(held_, stop));
  }
  std::string piece = held_.substr(0, certain);
  held_.erase(0, certain);
  return piece;
}

}  // namespace hexlm
