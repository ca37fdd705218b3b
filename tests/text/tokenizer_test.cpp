#include <atomic>
#include <ctime>
#include <random>

#include "base/thread_pool.hpp"
#include "text/fixtures.hpp"
#include "text/utf8.hpp"

namespace hexlm::test {
namespace {

/// A tokenizer of a, b and ab. Later keys take the place of earlier ones.
Tokenizer tiny_tokenizer(std::string_view top, std::string_view model = R"("type": "BPE")") {
  constexpr std::string_view kTables = R"("vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"])";
  return Tokenizer::parse(fmt::format(R"({{"model": {{{}, {}}}, {}}})", kTables, model, top), "tok.json");
}

std::string random_unicode(std::mt19937& random) {
  constexpr std::array<char32_t, 4> kEnds = {0x80, 0x80, 0x2000, 0xD800};
  std::string text;
  for (auto left = random() % 40; left > 0; --left) {
    const char32_t code = random() % 16 == 0 ? 0x10000 + random() % 0x100000 : random() % kEnds[random() % 4];
    if (code != U'▁') utf8::append(text, code);
  }
  return text;
}

}  // namespace

TEST(Tokenizer, ByteFallbackRoundTripsAnyText) {
  const Tokenizer tokenizer = fixture_tokenizer("sentencepiece");
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const std::string text = random_unicode(random);
    ASSERT_EQ(tokenizer.decode(tokenizer.encode(text)), text);
  }
}

TEST(Tokenizer, KnowsItsTokens) {
  const Tokenizer tokenizer = fixture_tokenizer("byte_level");
  EXPECT_EQ(tokenizer.bytes_of(*tokenizer.find("Ġ")), " ");
  EXPECT_EQ(tokenizer.bytes_of(*tokenizer.find("Ã")), "\xC3");
  EXPECT_EQ(tokenizer.find("zed"), tokenizer.size() - 1);
  EXPECT_EQ(tokenizer.find("no such token"), std::nullopt);
  EXPECT_TRUE(tokenizer.is_special(*tokenizer.find("<|end|>")));
  EXPECT_FALSE(tokenizer.is_special(*tokenizer.find("<think>")));
  for (const Token outside : {-1, tokenizer.size()}) {
    EXPECT_EQ(tokenizer.bytes_of(outside), "");
    EXPECT_FALSE(tokenizer.is_special(outside));
  }
}

TEST(Tokenizer, AnAddedTokenDecodesToItsOwnText) {
  const Tokenizer tokenizer =
      tiny_tokenizer(R"("decoder": {"type": "ByteLevel"}, "added_tokens": [{"id": 3, "content": "café"}])");
  EXPECT_THAT(tokenizer.encode("abcafé"), ElementsAre(2, 3));
  EXPECT_EQ(tokenizer.decode(Tokens{2, 3}), "abcafé");
}

TEST(Tokenizer, SavesMergesThatHoldASpace) {
  const Tokenizer tokenizer =
      Tokenizer::parse(R"({"model": {"vocab": {" ": 0, "a": 1, " a": 2}, "merges": [[" ", "a"]]}})", "tok.json");
  EXPECT_THAT(Tokenizer::parse(tokenizer.to_json(), "saved").encode("a a"), ElementsAre(1, 2));
}

TEST(Tokenizer, ThreadsMayShareOne) {
  const Tokenizer tokenizer = fixture_tokenizer("byte_level");
  const std::string text = repeated("The quick café 12345 <|end|>\n", 50);
  const Tokens expected = tokenizer.encode(text);
  std::atomic<int> agreed = 0;
  ThreadPool(4).for_each(64, [&](int, int) { agreed += tokenizer.encode(text) == expected ? 1 : 0; });
  EXPECT_EQ(agreed, 64);
}

TEST(Tokenizer, LongRunsAreNotQuadratic) {
  for (const char* fixture : {"byte_level", "sentencepiece"}) {
    const Tokenizer tokenizer = fixture_tokenizer(fixture);
    for (const std::string_view part : {"0", "e", " ", "\n", "<", "\u0307\u0323"}) {
      const auto seconds = [&](size_t bytes) {
        const std::string text = repeated(part, bytes / part.size());
        const std::clock_t start = std::clock();
        tokenizer.encode(text);
        return static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC;
      };
      EXPECT_LT(seconds(160'000), 100 * seconds(5'000) + 0.1) << fixture << ": " << part;
    }
  }
}

TEST(Tokenizer, RefusesTextThatIsNotUtf8OrTooLong) {
  const Tokenizer tokenizer = fixture_tokenizer("byte_level");
  for (const char* text : {"ab\xFF", "ab\xC3", "ab\xC0\x80", "ab\xED\xA0\x80", "ab\xF4\x90\x80\x80"}) {
    EXPECT_THAT(error_of([&] { tokenizer.encode(text); }), AllOf(HasSubstr("not UTF-8"), HasSubstr("offset 2")));
  }
  EXPECT_THAT(error_of([&] { tokenizer.encode(std::string(kMaxPromptBytes + 1, 'a')); }),
              HasSubstr("16000001 bytes; the limit is 16"));
}

TEST(Tokenizer, CutsShortAPatternThatBacktracksWithoutEnd) {
  const Tokenizer tokenizer = tiny_tokenizer(
      R"("pre_tokenizer": {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "(a+)+[bc]"}})");
  EXPECT_THAT(error_of([&] { tokenizer.encode(std::string(60, 'a')); }), HasSubstr("fails on this text"));
}

TEST(Tokenizer, CutsShortANormalizerThatInflatesTheText) {
  const Tokenizer tokenizer =
      tiny_tokenizer(R"("normalizer": {"type": "Prepend", "prepend": ")" + repeated("a", 99) + "\"}");
  EXPECT_THAT(error_of([&] { tokenizer.encode("b"); }), HasSubstr("over 32 times as long"));
}

TEST(TokenizerFile, RefusesAStepByName) {
  const std::string split = R"("pre_tokenizer": {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": )";
  const std::pair<std::string, const char*> cases[] = {
      {R"("normalizer": {"type": "Sequence", "normalizers": [{"type": "Lowercase"}]})",
       R"(normalizer.normalizers[0].type is "Lowercase")"},
      {R"("normalizer": 3)", "normalizer is 3, but should be an object"},
      {R"("pre_tokenizer": {"type": "Whitespace"})", R"(pre_tokenizer.type is "Whitespace")"},
      {R"("pre_tokenizer": {"type": "Metaspace"})", "pre_tokenizer.replacement is missing"},
      {split + R"("(a"})" + "}", "pre_tokenizer.pattern.Regex is \"(a\", but cannot be compiled"},
      {split + R"("[a[b]]"})" + "}", "a character class inside another"},
      {split + R"("a{1,3}+"})" + "}", "a + after a counted repeat"},
      {R"("post_processor": {"type": "BertProcessing"})", R"(post_processor.type is "BertProcessing")"},
      {R"("post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "s"}}],
          "special_tokens": {"s": {"ids": [3]}}})",
       "post_processor.special_tokens.s.ids[0] is 3"},
      {R"("decoder": {"type": "WordPiece"})", R"(decoder.type is "WordPiece")"},
      {R"("decoder": {"type": "Strip", "content": " ", "start": 1})", "only after Fuse"},
      {R"("added_tokens": [{"id": -1, "content": "x"}])", "added_tokens[0].id is -1"},
      {R"("added_tokens": [{"id": 3, "content": ""}])", "added_tokens[0].content"},
  };
  for (const auto& refusal : cases) {
    EXPECT_THAT(error_of([&] { tiny_tokenizer(refusal.first); }),
                AllOf(HasSubstr("tok.json: "), HasSubstr(refusal.second)));
  }
}

TEST(TokenizerFile, RefusesAModelByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"("type": "Unigram", "vocab": [["a", -1.5]])", R"(model.type is "Unigram")"},
      {R"("dropout": 0.1)", "model.dropout is 0.1"},
      {R"("end_of_word_suffix": "</w>")", "model.end_of_word_suffix"},
      {R"("unk_token": "<unk>")", "model.unk_token"},
      {R"("vocab": {"c": 1})", R"(the id 1 to "b" and "c")"},
      {R"("vocab": {"a": 3})", R"("a" has both the id 0 and the id 3)"},
      {R"("vocab": {"c": 99999999})", R"(model.vocab["c"] should be an id)"},
      {R"("merges": ["b a"])", R"(model.merges[1] needs the token "ba")"},
      {R"("merges": [["a"]])", "model.merges[1] should be two tokens"},
      {R"("merges": ["ab"])", "model.merges[1] should be two tokens"},
  };
  for (const auto& refusal : cases) {
    EXPECT_THAT(error_of([&] { tiny_tokenizer(R"("version": "1.0")", refusal.first); }),
                AllOf(HasSubstr("tok.json: "), HasSubstr(refusal.second)));
  }
}

TEST(TokenizerFile, ExplainsAFileThatIsNoTokenizer) {
  const auto refusal = [](const std::string& json) { return error_of([&] { Tokenizer::parse(json, "tok.json"); }); };
  EXPECT_THAT(refusal(R"({"model": {"vocab": {"a")"), HasSubstr("tok.json is not valid JSON"));
  EXPECT_THAT(refusal("version https://git-lfs.github.com/spec/v1"), HasSubstr("Git LFS pointer"));
  EXPECT_THAT(refusal(std::string(100'000, '[')), HasSubstr("nests deeper"));
  EXPECT_THAT(refusal("{}"), HasSubstr("tok.json: model is missing"));
  EXPECT_THAT(refusal("[]"), HasSubstr("should be an object"));
}

}  // namespace hexlm::test
