#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "text/utf8.hpp"

// Byte-level BPE writes each byte as a visible character: as itself in Latin-1 where that is visible, and else as
// the next unused character from U+0100 on. So a space is "Ġ".
namespace hexlm::byte_alphabet {

inline constexpr char32_t kEnd = 0x144;

inline constexpr auto kLetters = [] {
  std::array<char32_t, 256> letters{};
  char32_t unused = 0x100;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    letters[byte] = visible ? byte : unused++;
  }
  return letters;
}();

inline constexpr auto kBytes = [] {
  std::array<int, kEnd> bytes{};
  bytes.fill(-1);
  for (int byte = 0; byte < 256; ++byte) bytes[kLetters[byte]] = byte;
  return bytes;
}();

inline std::string encode(std::string_view bytes) {
  std::string letters;
  for (const char byte : bytes) utf8::append(letters, kLetters[static_cast<unsigned char>(byte)]);
  return letters;
}

/// Nothing, if a character is not of the alphabet.
inline std::optional<std::string> decode(std::string_view letters) {
  std::string bytes;
  for (size_t at = 0; at < letters.size();) {
    const char32_t letter = utf8::next(letters, at);
    if (letter >= kEnd || kBytes[letter] < 0) return std::nullopt;
    bytes += static_cast<char>(kBytes[letter]);
  }
  return bytes;
}

}  // namespace hexlm::byte_alphabet
