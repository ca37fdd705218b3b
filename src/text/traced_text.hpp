#pragma once

#include <string>
#include <string_view>

namespace hexlm {

/// Who wrote a byte of a prompt. Only the template may write special tokens.
enum class Origin : char { Template, Message };

/// Room for the longest prompt after normalization, which turns a space into three bytes.
inline constexpr size_t kMaxTracedBytes = 64'000'000;

/// Text that knows the origin of each of its bytes. Throws rather than grow past kMaxTracedBytes.
class TracedText {
 public:
  TracedText() = default;
  explicit TracedText(std::string_view text, Origin origin = Origin::Template) { append(text, origin); }

  std::string_view view() const { return bytes_; }
  size_t size() const { return bytes_.size(); }
  bool empty() const { return bytes_.empty(); }
  Origin origin(size_t at) const { return static_cast<Origin>(origins_[at]); }

  /// Message, if any byte of [begin, end) is from one.
  Origin origin(size_t begin, size_t end) const;

  TracedText slice(size_t begin, size_t end) const;

  void append(std::string_view text, Origin origin = Origin::Template);
  void append(const TracedText& other) { append(other, 0, other.size()); }
  void append(const TracedText& other, size_t begin, size_t end);

 private:
  void check_room(size_t more) const;

  std::string bytes_;
  std::string origins_;  // one for each byte; a string, so that a short text allocates nothing
};

}  // namespace hexlm
