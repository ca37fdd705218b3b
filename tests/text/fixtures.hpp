#pragma once

#include <array>

#include "support/support.hpp"
#include "text/codec.hpp"

namespace hexlm::test {

inline constexpr std::array kTextFixtures = {"byte_level", "sentencepiece", "metaspace", "digits"};

inline fs::path text_fixture(const fs::path& name) { return data_path("text" / name); }

inline Tokenizer fixture_tokenizer(const fs::path& name) {
  return Tokenizer::load(text_fixture(name) / "tokenizer.json");
}

inline std::string repeated(std::string_view part, size_t count) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text += part;
  return text;
}

}  // namespace hexlm::test
