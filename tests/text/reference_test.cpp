// The answers of `tokenizers` and `jinja2`, as tests/data/text/make_fixtures.py recorded them.
#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "text/fixtures.hpp"
#include "text/templates/chat_template.hpp"

namespace hexlm::test {
namespace {

void expect_recorded_chat(const TextCodec& codec, const OrderedJson& request, const OrderedJson& expected) {
  ChatOptions options{.add_generation_prompt = request["add_generation_prompt"],
                      .tools_json = parse_tools(request.dump(), "request"),
                      .parse_special_in_messages = request["parse_special"]};
  if (request.contains("enable_thinking")) options.thinking = request["enable_thinking"].get<bool>();
  const std::vector<Message> messages = parse_messages(request.dump(), "request");
  if (expected.contains("error")) {
    EXPECT_THROW(codec.render_chat(messages, options), Error);
    return;
  }
  EXPECT_EQ(codec.render_chat(messages, options), expected["text"].get<std::string>());
  EXPECT_EQ(codec.encode_chat(messages, options), expected["ids"].get<Tokens>());
}

void expect_recorded_answers(const TextCodec& codec, const fs::path& fixture) {
  const OrderedJson cases = read_ordered_json(text_fixture(fixture) / "expected.json");
  ASSERT_GT(cases.size(), 100);
  for (const OrderedJson& pair : cases) {
    const OrderedJson& request = pair[0];
    const OrderedJson& expected = pair[1];
    SCOPED_TRACE(request.dump());
    if (request.contains("messages")) {
      expect_recorded_chat(codec, request, expected);
    } else if (request.contains("text")) {
      const EncodeOptions options{request["parse_special"], request["add_special"]};
      EXPECT_EQ(codec.tokenizer().encode(request["text"].get<std::string>(), options), expected["ids"].get<Tokens>());
    } else {
      const auto ids = request["ids"].get<Tokens>();
      EXPECT_EQ(codec.tokenizer().decode(ids), expected["text"].get<std::string>());
      EXPECT_EQ(codec.tokenizer().decode(ids, true), expected["with_special"].get<std::string>());
    }
  }
}

}  // namespace

class TextReference : public testing::TestWithParam<const char*> {};

TEST_P(TextReference, GivesTheRecordedAnswers) {
  expect_recorded_answers(TextCodec::load(text_fixture(GetParam())), GetParam());
}

TEST_P(TextReference, GivesThemAfterSaving) {
  const TempDir dir;
  TextCodec::load(text_fixture(GetParam())).save(dir.path());
  expect_recorded_answers(TextCodec::load(dir.path()), GetParam());
  EXPECT_LT(fs::file_size(dir / "tokenizer.json"), fs::file_size(text_fixture(GetParam()) / "tokenizer.json"));
}

TEST_P(TextReference, GivesThemWithABomCrlfAndSortedKeys) {
  const TempDir dir;
  for (const fs::path& path : fs::directory_iterator(text_fixture(GetParam()))) {
    std::string saved = "\xEF\xBB\xBF";
    for (const char byte : path.extension() == ".json" ? format_json(read_json(path)) : read_text(path)) {
      saved += byte == '\n' ? "\r\n" : std::string(1, byte);
    }
    write_file(dir / path.filename(), saved);
  }
  expect_recorded_answers(TextCodec::load(dir.path()), GetParam());
}

INSTANTIATE_TEST_SUITE_P(Fixtures, TextReference, testing::ValuesIn(kTextFixtures),
                         [](const auto& fixture) { return fixture.param; });

TEST(JinjaReference, RendersAndRefusesAsJinja2Does) {
  const OrderedJson cases = read_ordered_json(text_fixture("template_cases.json"));
  ASSERT_GT(cases.size(), 50);
  for (const OrderedJson& pair : cases) {
    const ChatTemplate subject(pair[0], "case");
    SCOPED_TRACE(subject.source());
    if (pair[1].is_null()) {
      EXPECT_THAT(error_of([&] { subject.render({}); }), testing::StartsWith("case: line 1: "));
    } else {
      EXPECT_NO_THROW(EXPECT_EQ(subject.render({}).view(), pair[1].get<std::string>()));
    }
  }
}

}  // namespace hexlm::test
