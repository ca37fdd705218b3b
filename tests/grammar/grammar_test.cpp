#include <nlohmann/json.hpp>
#include <numeric>
#include <random>

#include "grammar/answer_rule.hpp"
#include "grammar/json_schema.hpp"
#include "grammar/token_filter.hpp"
#include "support/support.hpp"

namespace hexlm::test {
namespace {

bool takes(const Grammar& grammar, RuleId root, std::string_view text) {
  Automaton automaton(grammar, root);
  return automaton.may_end(automaton.next(automaton.start(), text));
}

bool schema_takes(std::string_view schema, std::string_view text) {
  Grammar grammar;
  const RuleId root = schema_rule(grammar, OrderedJson::parse(schema));
  return takes(grammar, root, text);
}

TEST(Schema, NumbersAreTakenExactlyWithinTheirBounds) {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    const bool is_integer = round % 2 == 0;
    const double unit = is_integer ? 1 : 100;
    const int low = static_cast<int>(random() % 2400) - 1200;
    const int high = low + 1 + static_cast<int>(random() % 1200);
    Grammar grammar;
    const RuleId root = schema_rule(
        grammar,
        {{"type", is_integer ? "integer" : "number"}, {"minimum", low / unit}, {"exclusiveMaximum", high / unit}});
    Automaton automaton(grammar, root);
    for (int count = low - 120; count < high + 120; ++count) {
      const std::string text = fmt::format("{}", count / unit);
      ASSERT_EQ(automaton.may_end(automaton.next(automaton.start(), text)), count >= low && count < high)
          << text << " in " << low << ", " << high;
    }
  }
}

TEST(Schema, TakesWhatIsValidAndNothingElse) {
  const char* pair =
      R"({"properties": {"a": {"type": "null"}, "b": {"maxLength": 1, "type": "string"}, "c": {"$ref": "#"}}, "required": ["b"]})";
  for (const char* text :
       {R"({"b":"é"})", R"({"a": null, "b": "\n"})", "{\n  \"b\": \"\",\n  \"c\": {\"b\": \"\\u00e9\"}\n}"})
    EXPECT_TRUE(schema_takes(pair, text)) << text;
  for (const char* text : {"{}", R"({"a":null})", R"({"b":"ab"})", R"({"b":"",})", R"({"b":"\ud800"})",
                           "{\"b\":\"\xC3\"}", "{\"b\":\"\n\"}"})
    EXPECT_FALSE(schema_takes(pair, text)) << text;
  EXPECT_TRUE(schema_takes(R"({"type": "number", "minimum": 0})", "1735689600.25"));
  EXPECT_TRUE(schema_takes(R"({"type": "integer", "enum": [1.0]})", "1.0"));
  EXPECT_TRUE(schema_takes(R"({"type": "string", "enum": ["a", 1]})", "\"a\""));
  EXPECT_FALSE(schema_takes(R"({"type": "string", "enum": ["a", 1]})", "1"));
}

TEST(Schema, RefusesWhatItCannotKeep) {
  for (const auto& [schema, words] :
       {std::pair(R"({"properties": {"a": {"not": {}}}})", "#/properties/a of the schema has \"not\""),
        {R"x({"pattern": "a(?!b)"})x", "#/pattern of the schema has lookaround"},
        {R"({"pattern": "^a{3}$", "maxLength": 2})", "has no string"},
        {R"({"anyOf": [{"$ref": "#"}]})", "nothing but further references"},
        {R"({"$ref": "#/$defs/x"})", "does not have"},
        {R"({"$ref": "file:///x"})", "only its own parts"},
        {R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})", "no number"},
        {R"({"type": "strng"})", "unknown type"},
        {R"({"required": ["a"], "additionalProperties": false, "type": "object"})", "allows no value"}}) {
    EXPECT_THAT(error_of([text = schema] { schema_takes(text, ""); }), HasSubstr(words));
  }
}

TEST(TokenFilter, AllowsJustTheTokensThatTheAutomatonTakes) {
  const TextCodec codec = TextCodec::load(data_path("models/llama"));
  const Tokenizer& tokenizer = codec.tokenizer();
  const TokenTrie trie(tokenizer);
  Grammar grammar;
  const RuleId root = schema_rule(grammar, OrderedJson::parse(R"({"items": {"maxLength": 6}})"));
  TokenFilter filter(grammar, root, trie, tokenizer, codec.stop_tokens());
  Automaton automaton(grammar, root);
  Automaton::State state = automaton.start();
  const std::vector<float> logits(tokenizer.size() + 5);
  for (const Token next : tokenizer.encode(R"([1.5, "the é", {"in the harbour": []}])")) {
    const std::span masked = filter.mask(logits);
    for (Token token = 0; token < std::ssize(logits); ++token) {
      const bool has_text = token < tokenizer.size() && !tokenizer.is_special(token);
      ASSERT_EQ(masked[token] == 0, has_text && automaton.next(state, tokenizer.bytes_of(token)) != Automaton::kDead);
    }
    const std::vector<float> all(masked.begin(), masked.end());
    Tokens shortlist(logits.size());
    std::iota(shortlist.begin(), shortlist.end(), 0);
    ASSERT_TRUE(std::ranges::equal(filter.mask(logits, shortlist, 1), all));
    filter.accept(next);
    state = automaton.next(state, tokenizer.bytes_of(next));
  }
  EXPECT_TRUE(filter.is_finished());
}

TEST(Answer, IsTakenApartAlikeHoweverItIsCut) {
  const AnswerForm form = {AnswerForm::Reasoning::Possible, ToolSyntax()};
  const std::string call =
      "<tool_call>\n{\"name\": \"f\", \"arguments\": {\"s\": \"}\\\"</tool_call>\"}}\n</tool_call>";
  const std::string answer = "<think>\nA <tool_call> then.\n</think>\n\nOne\n<tool moment.\n" + call + "\n" + call;
  for (size_t step = 1; step < 20; ++step) {
    std::string parts;
    std::string text;
    AnswerSplitter splitter(
        form, {[&](std::string_view piece) { parts += piece; }, [&](std::string_view piece) { text += piece; },
               [&](const ToolCall& made) { parts += "|" + made.name + made.arguments; }});
    for (size_t at = 0; at < answer.size(); at += step) splitter.push(answer.substr(at, step));
    splitter.finish();
    EXPECT_EQ(parts, R"(A <tool_call> then.|f{"s": "}\"</tool_call>"}|f{"s": "}\"</tool_call>"})");
    EXPECT_EQ(text, "One\n<tool moment.");
  }

  Grammar grammar;
  const RuleId root = answer_rule(
      grammar, form, {.tools = R"([{"name": "f", "parameters": {"properties": {"s": {"type": "string"}}}}])"});
  EXPECT_TRUE(takes(grammar, root, answer));
  EXPECT_TRUE(takes(grammar, root, "No call."));
  EXPECT_FALSE(takes(grammar, root, "<<tool_call>\n{\"name\": \"g\", \"arguments\": {}}\n</tool_call>"));
}

TEST(Answer, BareJsonIsACallOnlyAtTheStartAndWithAToolsName) {
  const Demands demands = {
      .tools = R"([{"name": "f", "parameters": {"$ref": "#/$defs/a", "$defs": {"a": {"properties": {}}}}}])"};
  AnswerForm form = {.tools = ToolSyntax{R"({"name":)", " \"", R"(", "parameters": )", "}", std::nullopt}};
  form.openings = call_openings(*form.tools, demands);
  Grammar grammar;
  const RuleId root = answer_rule(grammar, form, demands);
  const std::string call = R"({"name": "f", "parameters": {}})";
  for (const std::string& answer :
       {call, "So: " + call, std::string(R"({"name": "fox", "age": 3})"), std::string("{")}) {
    EXPECT_TRUE(takes(grammar, root, answer)) << answer;
    std::string seen;
    AnswerSplitter splitter(
        form, {{}, [&](std::string_view piece) { seen += piece; }, [&](const ToolCall& made) { seen += made.name; }});
    for (const char letter : answer) splitter.push({&letter, 1});
    splitter.finish();
    EXPECT_EQ(seen, answer == call ? "f" : answer);
  }
  EXPECT_FALSE(takes(grammar, root, R"( {"name": "f", "parameters": 1})"));
}

}  // namespace
}  // namespace hexlm::test
