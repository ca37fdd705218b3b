#include "text/answer/stream.hpp"

#include <algorithm>

#include "text/utf8.hpp"

namespace hexlm {

size_t unfinished_match(std::string_view text, std::string_view stop) {
  size_t at = text.size() - std::min(text.size(), stop.size());
  while (!stop.starts_with(text.substr(at))) ++at;
  return at;
}

TextStream::TextStream(const Tokenizer& tokenizer, TextStart start, bool keep_special)
    : tokenizer_(tokenizer),
      drop_space_(start == TextStart::Fresh && tokenizer.drops_leading_space()),
      keep_special_(keep_special) {}

std::string TextStream::push(Token token) {
  if (!keep_special_ && tokenizer_.is_hidden(token)) return {};
  std::string_view bytes = tokenizer_.bytes_of(token);
  if (!bytes.empty() && std::exchange(drop_space_, false) && bytes[0] == ' ') bytes.remove_prefix(1);
  bytes_ += bytes;
  return release(/*at_end=*/false);
}

std::string TextStream::release(bool at_end) {
  std::string piece;
  bytes_.erase(0, utf8::append_repaired(piece, bytes_, at_end));
  return piece;
}

StopCutter::StopCutter(std::vector<std::string> stop_strings) : stop_strings_(std::move(stop_strings)) {
  std::erase(stop_strings_, "");
  for (const std::string& stop : stop_strings_) utf8::check(stop, "a stop string");
}

std::string StopCutter::push(std::string_view piece) {
  if (stopped_) return {};
  held_ += piece;
  size_t certain = std::string::npos;
  for (const std::string& stop : stop_strings_) certain = std::min(certain, utf8::find(held_, stop));
  stopped_ = certain != std::string::npos;
  if (stopped_) return flush().substr(0, certain);
  for (const std::string& stop : stop_strings_) certain = std::min(certain, unfinished_match(held_, stop));
  std::string passed = held_.substr(0, certain);
  held_.erase(0, certain);
  return passed;
}

}  // namespace hexlm
