#include "text/answer/stream.hpp"

#include <random>

#include "text/fixtures.hpp"
#include "text/utf8.hpp"

namespace hexlm::test {
namespace {

/// What the stream gives for each byte of `text` as a token of its own, and then for `finish`.
std::vector<std::string> pieces_by_byte(std::string_view text, std::vector<std::string> stop_strings = {}) {
  const Tokenizer tokenizer = fixture_tokenizer("sentencepiece");
  TextStream stream(tokenizer);
  StopCutter cutter(std::move(stop_strings));
  std::vector<std::string> pieces;
  for (const char byte : text) {
    const Token token = *tokenizer.find(fmt::format("<0x{:02X}>", static_cast<unsigned char>(byte)));
    pieces.push_back(cutter.push(stream.push(token)));
  }
  pieces.push_back(cutter.push(stream.finish()));
  pieces.back() += cutter.flush();
  return pieces;
}

}  // namespace

TEST(TextStream, WaitsForTheEndOfACharacter) { EXPECT_THAT(pieces_by_byte("a語"), ElementsAre("a", "", "", "語", "")); }

TEST(TextStream, ReplacesBrokenCharacters) {
  EXPECT_THAT(pieces_by_byte("\xFF\xE8\xAA!\xF0"), ElementsAre("\uFFFD", "", "", "\uFFFD!", "", "\uFFFD"));
}

TEST(TextStream, HoldsBackOnlyWhatMayBecomeAStopString) {
  EXPECT_THAT(pieces_by_byte("aaxaa", {"aab", ""}), ElementsAre("", "", "aax", "", "", "aa"));
  EXPECT_THAT(pieces_by_byte("aaabc", {"aab"}), ElementsAre("", "", "a", "", "", ""));
}

TEST(TextStream, AContinuationKeepsItsLeadingSpace) {
  const Tokenizer tokenizer = fixture_tokenizer("sentencepiece");
  const Token space = *tokenizer.find("▁");
  EXPECT_EQ(TextStream(tokenizer).push(space), "");
  EXPECT_EQ(TextStream(tokenizer, TextStart::Continuation).push(space), " ");
}

TEST(TextStream, RefusesAStopStringThatIsNotUtf8) {
  EXPECT_THAT(error_of([] { pieces_by_byte("", {"\xC3"}); }), HasSubstr("a stop string is not UTF-8"));
}

TEST(TextStream, PiecesAreUtf8AndAddUpToTheTextBeforeTheStop) {
  std::mt19937 random(2);
  for (const char* fixture : kTextFixtures) {
    const Tokenizer tokenizer = fixture_tokenizer(fixture);
    for (int round = 0; round < 200; ++round) {
      Tokens tokens(1 + random() % 30);
      for (Token& token : tokens) token = static_cast<Token>(random() % (tokenizer.size() + 5));
      const std::string whole = tokenizer.decode(tokens);
      const std::string stop = round % 2 == 0 ? "never met" : tokenizer.decode(std::span(tokens).last(1)) + " ";

      TextStream stream(tokenizer);
      StopCutter cutter({stop});
      std::string joined;
      for (const Token token : tokens) {
        const std::string piece = cutter.push(stream.push(token));
        ASSERT_NO_THROW(utf8::check(piece, "a piece"));
        joined += piece;
      }
      joined += cutter.push(stream.finish());
      ASSERT_EQ(joined + cutter.flush(), whole.substr(0, whole.find(stop)));
      ASSERT_EQ(cutter.stopped(), whole.find(stop) != std::string::npos);
    }
  }
}

}  // namespace hexlm::test
