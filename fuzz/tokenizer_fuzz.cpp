// The input is a tokenizer.json, and after a zero byte, if it has one, a text to encode.
#include <cstdint>
#include <cstdlib>

#include "base/error.hpp"
#include "text/answer/stream.hpp"
#include "text/utf8.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hexlm;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const size_t cut = input.find('\0');
  const std::string_view text = cut == std::string_view::npos ? " The cafe\u0301's  12 <s>語\n" : input.substr(cut + 1);

  std::optional<Tokenizer> tokenizer;
  Tokens tokens;
  try {
    tokenizer = Tokenizer::parse(input.substr(0, cut), "tokenizer.json");
    tokens = tokenizer->encode(text);
  } catch (const Error&) {
    return 0;
  }

  // From here on, an error is a finding.
  const std::string decoded = tokenizer->decode(tokens);
  utf8::check(decoded, "the decoded text");
  TextStream stream(*tokenizer);
  std::string streamed;
  for (const Token token : tokens) streamed += stream.push(token);
  if (streamed + stream.finish() != decoded) std::abort();
  if (Tokenizer::parse(tokenizer->to_json(), "the saved file").encode(text) != tokens) std::abort();
  return 0;
}
