#include "text/traced_text.hpp"

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {

Origin TracedText::origin(size_t begin, size_t end) const {
  const std::string_view part = std::string_view(origins_).substr(begin, end - begin);
  return part.find(static_cast<char>(Origin::Message)) == std::string_view::npos ? Origin::Template : Origin::Message;
}

TracedText TracedText::slice(size_t begin, size_t end) const {
  TracedText part;
  part.append(*this, begin, end);
  return part;
}

void TracedText::append(std::string_view text, Origin origin) {
  check_room(text.size());
  bytes_ += text;
  origins_.append(text.size(), static_cast<char>(origin));
}

void TracedText::append(const TracedText& other, size_t begin, size_t end) {
  check_room(end - begin);
  bytes_.append(other.bytes_, begin, end - begin);
  origins_.append(other.origins_, begin, end - begin);
}

void TracedText::check_room(size_t more) const {
  if (more > kMaxTracedBytes - size()) throw Error("a text grows past the limit of {}", format_bytes(kMaxTracedBytes));
}

}  // namespace hexlm
