// Calls in each known syntax, through the grammar that constrains them and the splitter that reads them.
#include <nlohmann/json.hpp>
#include <random>

#include "grammar/answer_rule.hpp"
#include "grammar/automaton.hpp"
#include "grammar/json_schema.hpp"
#include "support/support.hpp"

namespace hexlm::test {
namespace {

constexpr const char* kParameters = R"({"properties": {
    "code": {"type": "string"}, "count": {"type": "integer", "minimum": 10}, "on": {"type": ["boolean", "null"]},
    "either": {"anyOf": [{"type": "integer", "minimum": 10}, {"type": "string", "pattern": "^[0-9']{1,2}$"}]},
    "mode": {"enum": ["it's", "1", 2, {"a": true}]}, "tree": {"$ref": "#/$defs/tree"}, "any": {}},
  "required": ["code"], "$defs": {"tree": {"type": "array", "maxItems": 2, "items": {"anyOf": [{"$ref": "#/$defs/tree"},
    {"properties": {"leaf": {"type": "string", "maxLength": 3}}}]}}}})";

class Caller {
 public:
  explicit Caller(const ToolSyntax& syntax)
      : form_{.tools = syntax, .arguments_may_begin = arguments_test(demands_)},
        automaton_(grammar_, answer_rule(grammar_, form_, demands_)) {}

  explicit Caller(std::string_view sign)
      : Caller(std::ranges::find(known_syntaxes(), sign, &KnownSyntax::sign)->syntax) {}

  bool takes(std::string_view answer) { return automaton_.may_end(automaton_.next(automaton_.start(), answer)); }

  /// With a call that is cut off as the last.
  std::vector<std::string> parts_of(std::string_view answer, size_t step) const {
    std::vector<std::string> parts = {""};
    AnswerSplitter splitter(form_, {{},
                                    [&](std::string_view piece) { parts.front() += piece; },
                                    [&](const ToolCall& call) { parts.push_back(call.name + call.arguments); }});
    for (size_t at = 0; at < answer.size(); at += step) splitter.push(answer.substr(at, step));
    if (const std::optional<ToolCall> cut = splitter.finish()) parts.push_back(cut->name + cut->arguments + "...");
    return parts;
  }

  void expect(std::string_view answer, const std::vector<std::string>& parts) {
    EXPECT_EQ(takes(answer), !parts.back().ends_with("...")) << answer;
    for (size_t step = 1; step < 9; ++step) EXPECT_EQ(parts_of(answer, step), parts) << step;
  }

  /// A walk through the grammar, in the bytes that matter to any of the syntaxes.
  std::string random_calls(std::mt19937& random) {
    const std::vector<std::string> long_ones = {"\n</parameter>", "<|\"|>", "null", "None", "12", "é", "\\'"};
    std::string answer = form_.tools->marker;
    for (Automaton::State state = automaton_.next(automaton_.start(), answer);
         !automaton_.may_end(state) || random() % 2 == 0;) {
      if (automaton_.must_end(state)) break;
      const std::string_view closers = "\"')]}:=>";
      const std::string piece = random() % 3 == 0   ? long_ones[random() % long_ones.size()]
                                : random() % 4 == 0 ? std::string(1, closers[random() % closers.size()])
                                                    : std::string(1, static_cast<char>(random() % 128));
      if (automaton_.next(state, piece) == Automaton::kDead) continue;
      state = automaton_.next(state, piece);
      answer += piece;
    }
    return answer;
  }

 private:
  Demands demands_ = {
      .tools = fmt::format(R"([{{"name": "f", "strict": true, "parameters": {}}}, {{"name": "g"}}])", kParameters)};
  AnswerForm form_;
  Grammar grammar_;
  Automaton automaton_;
};

TEST(Calls, InTagsTakeTheirTypesFromTheSchema) {
  Caller caller("<tool_call>\n<function=");
  const auto call = [](const std::vector<std::pair<const char*, const char*>>& arguments) {
    std::string text = "<tool_call>\n<function=f>\n";
    for (const auto& [key, value] : arguments) text += fmt::format("<parameter={}>\n{}\n</parameter>\n", key, value);
    return text + "</function>\n</tool_call>";
  };
  caller.expect("So.\n\n" + call({{"code", "12"}, {"count", "12"}, {"on", "True"}, {"either", "9"}}) +
                    "\n<tool_call>\n<function=g>\n</function>\n</tool_call>",
                {"So.", R"(f{"code":"12","count":12,"on":true,"either":"9"})", "g{}"});
  caller.expect(call({{"code", "\"a\"\n</p>"}, {"either", "10"}, {"mode", "1"}, {"tree", R"([{"leaf": "x"}])"}}),
                {"", R"(f{"code":"\"a\"\n</p>","either":10,"mode":"1","tree":[{"leaf": "x"}]})"});
  caller.expect("<tool_call>\n<function=f>\n<parameter=code>\nab", {"", R"(f{"code":"ab...)"});
  caller.expect("<tool_call>\n<function=f>\n<parameter=code>\n12\n</parameter>\n<parameter=count>\n1",
                {"", R"(f{"code":"12","count":1...)"});
  EXPECT_FALSE(caller.takes(call({{"code", ""}, {"count", "9"}})));
  EXPECT_FALSE(caller.takes(call({{"count", "12"}})));
}

TEST(Calls, InBraces) {
  Caller caller("<|tool_call>call:");
  caller.expect(
      R"(<|tool_call>call:f{code:<|"|>a"}\<|"|>,on:false,tree:[{leaf:<|"|><|"|>},[]]}<tool_call|><|tool_call>call:g{}<tool_call|>)",
      {"", R"(f{"code":"a\"}\\","on":false,"tree":[{"leaf":""},[]]})", "g{}"});
  EXPECT_FALSE(caller.takes(R"(<|tool_call>call:f{code:"a"}<tool_call|>)"));
}

TEST(Calls, InPython) {
  Caller caller("<|tool_call_start|>[");
  caller.expect(
      R"x(<|tool_call_start|>[f(code='it\'s "a")\n', on=None, any={'a': [True, -1.5e3], "b": false}), g()]<|tool_call_end|>)x",
      {"", R"x(f{"code":"it's \"a\")\n","on":null,"any":{"a":[true,-1.5e3],"b":false}})x", "g{}"});
  caller.expect(R"(<|tool_call_start|>[g(), f(code="a", count=1)", {"", "g{}", R"(f{"code":"a","count":1...)"});
  EXPECT_FALSE(caller.takes("<|tool_call_start|>[h()]<|tool_call_end|>"));
}

TEST(Calls, OfMistral) {
  const std::vector<std::string> parts = {"", R"(f{"code": "]"})", "g{}"};
  Caller("[TOOL_CALLS][{")
      .expect(R"([TOOL_CALLS][{"name": "f", "arguments": {"code": "]"}}, {"name": "g", "arguments": {}}])", parts);
  Caller("[ARGS]{").expect(R"([TOOL_CALLS]f[ARGS]{"code": "]"}[TOOL_CALLS]g[ARGS]{})", parts);
}

TEST(Calls, WhateverTheGrammarAllowsIsReadAsJsonThatTheSchemaAllows) {
  Grammar grammar;
  Automaton by_schema(grammar, schema_rule(grammar, OrderedJson::parse(kParameters)));
  std::mt19937 random(1);
  for (const KnownSyntax& known : known_syntaxes()) {
    Caller caller(known.syntax);
    for (int round = 0; round < 60; ++round) {
      const std::string answer = caller.random_calls(random);
      const std::vector<std::string> parts = caller.parts_of(answer, answer.size());
      ASSERT_GT(parts.size(), 1) << answer;
      for (const std::string& call : std::span(parts).subspan(1)) {
        EXPECT_TRUE(call == "g{}" || by_schema.may_end(by_schema.next(by_schema.start(), call.substr(1))))
            << answer << "\n"
            << call;
      }
    }
  }
}

TEST(Calls, ALongTextIsNotCutOffBeforeItsMaxLength) {
  const AnswerForm form = {.tools = known_syntaxes().front().syntax};
  const Demands demands = {.tools =
                               R"([{"name": "f", "parameters": {"properties": {"text": {"maxLength": 100000}}}}])"};
  Grammar grammar;
  TestReporter reporter;
  Automaton automaton(grammar, answer_rule(grammar, form, demands, reporter));
  EXPECT_NE(
      automaton.next(automaton.start(), form.tools->opening("f") + "\n<parameter=text>\n" + std::string(3000, 'a')),
      Automaton::kDead);
  EXPECT_THAT(reporter.notes, ElementsAre(HasSubstr("maxLength")));
}

TEST(Calls, AKeyThatTheSyntaxCannotHoldIsRefused) {
  const AnswerForm form = {.tools =
                               std::ranges::find(known_syntaxes(), "<|tool_call>call:", &KnownSyntax::sign)->syntax};
  const Demands demands = {.tools =
                               R"([{"name": "f", "strict": true, "parameters": {"properties": {"xml:lang": {}}}}])"};
  Grammar grammar;
  EXPECT_THAT(error_of([&] { answer_rule(grammar, form, demands); }), HasSubstr("cannot have the key \"xml:lang\""));
}

}  // namespace
}  // namespace hexlm::test
