#include <algorithm>

#include "text/fixtures.hpp"
#include "text/templates/chat_template.hpp"
#include "text/templates/jinja/limits.hpp"

namespace hexlm::test {
namespace {

/// How many <|end|> tokens the template makes of one message, which it knows as m.
int64_t end_tokens(const std::string& source, const Message& message, const ChatOptions& options = {}) {
  static const Tokenizer tokenizer = fixture_tokenizer("byte_level");
  const ChatTemplate subject("{% set m = messages[0] %}" + source, "template");
  const Tokens tokens = tokenizer.encode(subject.render({&message, 1}, options));
  return std::count(tokens.begin(), tokens.end(), *tokenizer.find("<|end|>"));
}

std::string template_error(const std::string& source) {
  return error_of([&] { ChatTemplate(source, "template").render({}); });
}

}  // namespace

TEST(ChatOrigins, ATypedSpecialTokenStaysTextWhateverTheTemplateDoesWithIt) {
  const Message message = {"user", " a <|end|> b ", R"({"more": {"<|end|>": ["<|end|>"]}})"};
  ChatOptions options{.tools_json = R"([{"description": "<|end|>"}])"};
  for (const std::string expression : {"m.content",
                                       "m.content | trim",
                                       "m.content[2:-2]",
                                       "m.content[::-1][::-1]",
                                       "'x' + m.content ~ 1",
                                       "m.content.split()[1]",
                                       "m.content.rsplit(' ', 2)[0]",
                                       "m.content | upper | lower",
                                       "m.content | list | join",
                                       "m.content.replace('a', 'b')",
                                       "'a'.replace('a', m.content)",
                                       "'%s' % m.content",
                                       "'{}'.format(m.content)",
                                       "m.content | indent(first=true)",
                                       "m.content * 2",
                                       "strftime_now(m.content)",
                                       "m.content | tojson",
                                       "m.more | tojson",
                                       "m.more",
                                       "m.more | first",
                                       "tools | tojson",
                                       "'<' + m.content[4:]",
                                       "m.content[:9] + '>'"}) {
    const std::string source = "{% macro f() %}{{ " + expression + " }}{% endmacro %}{{ f() }}<|end|>";
    options.parse_special_in_messages = false;
    EXPECT_EQ(end_tokens(source, message, options), 1) << expression;
    options.parse_special_in_messages = true;
    EXPECT_GT(end_tokens(source, message, options), 1) << expression;
  }
}

TEST(ChatOrigins, ATemplateMayBuildASpecialTokenAroundAField) {
  EXPECT_EQ(end_tokens("{{ '<|' + m.role + '|>' }}", {"end", ""}), 1);
  EXPECT_EQ(end_tokens("{{ '<|' + m.role + '|>' }}", {"end|><|end", ""}), 0);
  EXPECT_EQ(end_tokens("{{ m.content.replace('STOP', '<|end|>') }}", {"user", "STOP<|end|>"}), 1);
}

TEST(ChatTemplate, ErrorsGiveThePlaceAndTheLine) {
  EXPECT_THAT(template_error("a\n{% for x in [1] %}\n{{ x.y.z }}{% endfor %}"),
              HasSubstr("template: line 3: 'y' is undefined"));
  EXPECT_THAT(template_error("\n{% include 'x' %}"), HasSubstr("line 2: the tag 'include' is not supported"));
  EXPECT_THAT(template_error("{{ 1 | wordwrap }}"), HasSubstr("the filter 'wordwrap' is not supported"));
  EXPECT_THAT(template_error("{{ raise_exception('Roles must alternate') }}"), HasSubstr("Roles must alternate"));
  EXPECT_THAT(template_error("\xFF"), HasSubstr("not UTF-8"));
}

TEST(ChatTemplate, EveryLimitRefuses) {
  const auto growing = [](std::string_view start, std::string_view step) {
    return fmt::format("{{% set n = namespace(v={}) %}}{{% for i in range(999) %}}{{% set n.v = {} %}}{{% endfor %}}",
                       start, step);
  };
  const std::pair<std::string, const char*> cases[] = {
      {std::string(jinja::kMaxTemplateBytes + 1, 'a'), "the limit is 1000000"},
      {"{{ " + repeated("a", 999) + " }}", "a name is longer"},
      {"{{ " + repeated("(", 9999) + " }}", "nests deeper"},
      {"{{ " + repeated("not ", 9999) + " }}", "nests deeper"},
      {"{{ " + repeated("-", 9999) + " }}", "nests deeper"},
      {"{{ 1" + repeated(" + 1", 9999) + " }}", "nests deeper"},
      {repeated("{% if 1 %}", 9999), "nests deeper"},
      {"{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "nests deeper"},
      {growing("[]", "[n.v]"), "a value nests deeper"},
      {growing("[0]", "n.v + n.v"), "the limit of 1000000 items"},
      {growing("'a'", "n.v + n.v"), "grows past the limit"},
      {growing("2", "n.v * 2"), "does not fit in 64 bits"},
      {"{{ range(10 ** 12) }}", "the limit of 1000000 items"},
      {"{% set l = range(9999) %}{% for a in l %}{% for b in l %}{% break %}{% endfor %}{% endfor %}", "steps"},
      {"{{ 'a' * 1000 * 17000 }}", "the prompt has 17000000 bytes"},
  };
  for (const auto& [source, message] : cases) EXPECT_THAT(template_error(source), HasSubstr(message));
}

TEST(ChatTemplate, TheLimitsLeaveRoomForALongConversation) {
  const std::vector<Message> messages(2000, {"assistant", std::string(2000, 'a')});
  EXPECT_GT(TextCodec::load(text_fixture("byte_level")).render_chat(messages).size(), 4'000'000);
}

TEST(ChatTemplate, RefusesBadMessages) {
  const auto refusal = [](const Message& message, const ChatOptions& options = {}) {
    return error_of([&] { ChatTemplate("", "template").render({&message, 1}, options); });
  };
  EXPECT_THAT(refusal({"user", "caf\xE9"}), HasSubstr("message 1 is not UTF-8"));
  EXPECT_THAT(refusal({"user", "", "[]"}), HasSubstr("should be a JSON object"));
  EXPECT_THAT(refusal({"user", ""}, {.tools_json = "{}"}), HasSubstr("should be a JSON list"));
  EXPECT_THAT(refusal({"user", std::string(kMaxPromptBytes, 'a')}), HasSubstr("the limit is 16"));
}

TEST(Messages, ComeAsAListOrInAnObject) {
  const std::string list = R"([{"content": "Hi", "role": "user"}, {"role": "user", "name": "Al", "content": []}])";
  const std::string object = R"({"tools": [{"b": 1, "a": 2}], "messages": )" + list + "}";
  const std::vector<Message> expected = {{"user", "Hi"}, {"user", "", R"({"name":"Al","content":[]})"}};
  EXPECT_EQ(parse_messages(list, "chat.json"), expected);
  EXPECT_EQ(parse_messages(object, "chat.json"), expected);
  EXPECT_EQ(parse_tools(list, "chat.json"), "");
  EXPECT_EQ(parse_tools(object, "chat.json"), R"([{"b":1,"a":2}])");
}

TEST(Messages, ErrorsNameTheMessageAndTheKey) {
  const auto refusal = [](const char* json) { return error_of([&] { parse_messages(json, "chat.json"); }); };
  EXPECT_THAT(refusal("{}"), HasSubstr("chat.json holds no messages"));
  EXPECT_THAT(refusal(R"(["Hi"])"), HasSubstr("chat.json: messages[0]: should be an object"));
  EXPECT_THAT(refusal(R"([{"content": "Hi"}])"), HasSubstr(R"("role" should be a string)"));
  EXPECT_THAT(refusal(R"([{"role": "user", "text": "Hi"}])"), HasSubstr(R"("content" is missing)"));
  EXPECT_THAT(refusal(R"([{"role": "user", "content": 1}])"), HasSubstr(R"("content" should be a string)"));
  EXPECT_THAT(error_of([] { parse_tools(R"({"tools": 1})", "chat.json"); }), HasSubstr("should be a list"));
}

}  // namespace hexlm::test
