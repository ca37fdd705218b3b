#include <chrono>
#include <nlohmann/json.hpp>
#include <random>

#include "grammar/answer_rule.hpp"
#include "grammar/automaton.hpp"
#include "grammar/json_schema.hpp"
#include "support/support.hpp"
#include "text/tokenizer/pattern.hpp"

namespace hexlm::test {
namespace {

class Judge {
 public:
  explicit Judge(std::string_view schema) : automaton_(grammar_, schema_rule(grammar_, parse_schema(schema))) {}
  bool takes(std::string_view text) { return automaton_.may_end(automaton_.next(automaton_.start(), text)); }

 private:
  Grammar grammar_;
  Automaton automaton_;
};

void expect_verdicts(std::string_view schema, const std::vector<std::string>& valid,
                     const std::vector<std::string>& invalid) {
  Judge judge(schema);
  for (const std::string& text : valid) EXPECT_TRUE(judge.takes(text)) << text << " by " << schema;
  for (const std::string& text : invalid) EXPECT_FALSE(judge.takes(text)) << text << " by " << schema;
}

std::string random_expression(std::mt19937& random, int depth) {
  const auto any_of = [&](std::vector<std::string> ways) { return ways[random() % ways.size()]; };
  std::string text;
  for (size_t count = 1 + random() % 3; count > 0; --count) {
    text += depth > 0 && random() % 3 == 0
                ? fmt::format("({}|{})", random_expression(random, depth - 1), random_expression(random, 0))
                : any_of({"a", "b", "é", ".", "[^a]", "[a-c\"]", "\\d", "\\D", "[^\\d語]"});
    text += any_of({"", "", "*", "+", "?", "{2}", "{1,2}", "{2,}?"});
  }
  return any_of({"", "^"}) + text + any_of({"", "$"});
}

TEST(Patterns, TakeWhatPcreFinds) {
  std::mt19937 random(1);
  for (int round = 0; round < 100; ++round) {
    const std::string expression = random_expression(random, 1);
    // As a lookahead, so that an empty match counts too.
    const Pattern pattern = Pattern::regex("\\A(?=.*?(?:" + expression + "))[\\s\\S]");
    const std::string schema = OrderedJson{{"pattern", expression}, {"minLength", 1}, {"maxLength", 5}}.dump();
    std::optional<Judge> judge;
    try {
      judge.emplace(schema);
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), HasSubstr("has no string"));
    }
    for (int trial = 0; trial < 60; ++trial) {
      std::string text;
      const size_t length = 1 + random() % 6;
      for (size_t at = 0; at < length; ++at) text += std::array{"a", "b", "é", "7", "\"", "語", "😀"}[random() % 7];
      ASSERT_EQ(judge && judge->takes(OrderedJson(text).dump()), length <= 5 && !pattern.find_all(text).empty())
          << text << " by " << expression;
    }
  }
}

TEST(Formats, DatesAreThoseOfTheCalendar) {
  using namespace std::chrono;
  Judge judge(R"({"format": "date"})");
  for (const int in : {1, 1900, 2000, 2023, 2024, 9999}) {
    for (unsigned number = 0; number < 14 * 33; ++number) {
      const std::string text = fmt::format(R"("{:04}-{:02}-{:02}")", in, number / 33, number % 33);
      ASSERT_EQ(judge.takes(text), year_month_day(year(in), month(number / 33), day(number % 33)).ok()) << text;
    }
  }
}

TEST(Formats, TakeTheUsualSpellings) {
  expect_verdicts(R"({"format": "date-time"})", {R"("2030-05-04T12:00:00Z")", R"("2030-05-04T12:00:00.25-03:30")"},
                  {R"("4 May 2030 at noon")", R"("2030-05-04T24:00:00Z")"});
  expect_verdicts(R"({"format": "duration"})", {R"("P3DT4H")", R"("PT90S")", R"("P2W")"}, {R"("P")", R"("P1DT")"});
  expect_verdicts(R"({"format": "email"})", {R"("a.b+c@mail.example.org")"}, {R"("a..b@c.org")", R"("a@b")"});
  expect_verdicts(R"({"format": "uri", "maxLength": 2083})",
                  {R"("https://a.example:8080/b%20c?d=1#e")", R"("urn:a:b")"}, {R"("a.example")", R"("https://a b")"});
  expect_verdicts(R"({"type": "string", "format": "password"})", {R"("any")"}, {"1"});
  expect_verdicts(R"({"enum": ["HTTP://A"], "format": "uri", "type": "string"})", {R"("HTTP://A")"}, {});
}

TEST(Keywords, BesideBranchesAndReferencesHoldToo) {
  expect_verdicts(R"({"type": "integer", "maximum": 9, "anyOf": [{"maximum": 1}, {"minimum": 8}, {"type": "null"}]})",
                  {"1", "8"}, {"5", "10", "0.5", "null"});
  expect_verdicts(R"({"$ref": "#/$defs/a%20b", "maxLength": 1, "$defs": {"a b": {"type": "string", "minLength": 1}}})",
                  {R"("a")"}, {R"("")", R"("ab")"});
  expect_verdicts(R"({"allOf": [{"properties": {"a": {"type": "null"}}, "additionalProperties": false},
                                {"properties": {"b": {}}, "required": ["a"]}]})",
                  {R"({"a":null})"}, {"{}", R"({"a":null,"b":1})"});
  expect_verdicts(R"({"properties": {"next": {"$ref": "#", "type": "object"}}})", {R"({"next":{"next":{}}})"},
                  {R"({"next":1})"});
  expect_verdicts(R"({"items": [{"type": "null"}, {"type": "boolean"}], "additionalItems": false, "minItems": 2})",
                  {"[null,true]"}, {"[null]", "[true,null]", "[null,true,1]"});
}

TEST(Keywords, OneOfIsTakenWhereItsBranchesCannotMeet) {
  expect_verdicts(
      R"({"oneOf": [{"type": "string"}, {"type": "integer", "maximum": 0}, {"type": "number", "minimum": 1}]})",
      {R"("a")", "0", "1.5"}, {"0.5", "null"});
  for (const char* schema :
       {R"({"oneOf": [{"type": "integer"}, {"type": "number"}]})", R"({"oneOf": [{"const": 1}, {"enum": [1, 2]}]})",
        R"({"oneOf": [{"properties": {"a": {"const": 1}}}, {"properties": {"a": {"const": 2}}}]})",
        R"({"oneOf": [{"type": "string"}, {"properties": {"a": {}}}]})"})
    EXPECT_THAT(error_of([&] { Judge judge(schema); }), HasSubstr("may allow the same value")) << schema;
}

TEST(Schema, InOpenAisWrapperStillBinds) {
  for (const char* schema : {R"({"name": "a", "schema": {"type": "null"}})",
                             R"({"type": "json_schema", "json_schema": {"name": "a", "schema": {"type": "null"}}})"})
    expect_verdicts(schema, {"null"}, {"1"});
  EXPECT_THAT(error_of([] { parse_schema(R"({"city": "string"})"); }), HasSubstr("would allow any JSON"));
}

TEST(Schema, ARecursiveUnionWhoseBranchesBeginAlike) {
  std::string text = "1";
  for (int depth = 0; depth < 200; ++depth)
    text = fmt::format(R"({{"of":{},"{}":null}})", text, depth % 3 == 0 ? "a" : "b");
  expect_verdicts(
      R"({"anyOf": [{"const": 1}, {"properties": {"of": {"$ref": "#"}, "a": {"type": "null"}}, "required": ["of", "a"]},
                                {"properties": {"of": {"$ref": "#"}, "b": {"type": "null"}}, "required": ["of", "b"]}]})",
      {text}, {text + "}", text.substr(0, text.size() - 1)});
}

TEST(Schema, AThousandIntegerProperties) {
  OrderedJson schema;
  for (int number = 0; number < 1000; ++number)
    schema["properties"][fmt::format("p{}", number)] = {{"type", "integer"}};
  expect_verdicts(schema.dump(), {R"({"p3":-12,"p999":7})"}, {R"({"p3":1.5})"});
}

TEST(Tools, WhatCannotBeEnforcedIsLeftOutUnlessTheToolIsStrict) {
  OrderedJson tools = OrderedJson::parse(
      R"([{"name": "f", "parameters": {"properties": {"a": {"type": "integer", "multipleOf": 5}, "b": {"pattern": "a\\b"}}}}])");
  const AnswerForm form = {.tools = ToolSyntax()};
  Grammar grammar;
  TestReporter reporter;
  Automaton automaton(grammar, answer_rule(grammar, form, {.tools = tools.dump()}, reporter));
  const Automaton::State opened = automaton.next(automaton.start(), form.tools->opening("f"));
  EXPECT_NE(automaton.next(opened, R"({"a":7,"b":"c"})"), Automaton::kDead);
  EXPECT_EQ(automaton.next(opened, R"({"a":")"), Automaton::kDead);
  EXPECT_THAT(reporter.notes, ElementsAre(AllOf(HasSubstr("multipleOf"), HasSubstr("\\b"))));

  tools[0]["strict"] = true;
  EXPECT_THAT(error_of([&] { answer_rule(grammar, form, {.tools = tools.dump()}); }), HasSubstr("multipleOf"));
}

}  // namespace
}  // namespace hexlm::test
