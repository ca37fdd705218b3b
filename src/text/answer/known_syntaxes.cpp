// The calls that cannot be read off a template: their arguments are no JSON, or it adds ids that the model leaves out.
#include "text/answer/tools.hpp"

namespace hexlm {
namespace {

/// <tool_call>, <function=NAME>, and for each argument <parameter=KEY> with its value, each on a line. Qwen3.5 has it.
KnownSyntax tagged_calls() {
  const Punctuation arguments = {.open = "",
                                 .before_key = "\n<parameter=",
                                 .after_key = ">\n",
                                 .after_value = "\n</parameter>",
                                 .separator = "",
                                 .close = "\n</function>",
                                 .quotes_keys = false,
                                 .is_spaced = false};
  const Punctuation values = {.quotes = {{"", /*has_escapes=*/false}}, .has_python_words = true};
  return {.syntax = {.before_name = "\n<function=",
                     .before_arguments = ">",
                     .after_arguments = "\n</tool_call>",
                     .notation = Notation({arguments, values, {}})},
          .sign = "<tool_call>\n<function="};
}

/// <|tool_call>call:NAME{key:<|"|>text<|"|>}<tool_call|>, as Gemma 4 has it.
KnownSyntax braced_calls() {
  const Punctuation values = {.quotes_keys = false, .quotes = {{"<|\"|>", /*has_escapes=*/false}}};
  return {.syntax = {.marker = "<|tool_call>",
                     .before_name = "call:",
                     .before_arguments = "{",
                     .after_arguments = "<tool_call|>",
                     .separator = "",
                     .notation = Notation({{.open = "", .quotes_keys = false}, values})},
          .sign = "<|tool_call>call:",
          .tokens = {"<|tool_call>", "<tool_call|>", "<|\"|>"}};
}

/// <|tool_call_start|>[NAME(key="text"), NAME()]<|tool_call_end|>, as LFM2 has it.
KnownSyntax python_calls() {
  const Punctuation arguments = {
      .open = "", .after_key = "=", .separator = ", ", .close = ")", .quotes_keys = false, .is_spaced = false};
  const Punctuation values = {.quotes = {{"\""}, {"'"}}, .has_python_words = true};
  return {.syntax = {.marker = "<|tool_call_start|>",
                     .before_name = "[",
                     .before_arguments = "(",
                     .after_arguments = "]<|tool_call_end|>",
                     .separator = std::nullopt,
                     .joint = ", ",
                     .notation = Notation({arguments, values})},
          .sign = "<|tool_call_start|>[",
          .tokens = {"<|tool_call_start|>", "<|tool_call_end|>"},
          .is_known_by_its_marker = true};
}

constexpr int kMistralIdLength = 9;

/// [TOOL_CALLS][{"name": "NAME", "arguments": {}}, ...], as Mistral's earlier models have it.
KnownSyntax listed_calls(const std::string& space) {
  return {.syntax = {.marker = "[TOOL_CALLS]",
                     .before_name = space + R"([{"name": ")",
                     .after_arguments = "}]",
                     .separator = std::nullopt,
                     .joint = R"(}, {"name": ")",
                     .id_length = kMistralIdLength},
          .sign = "[TOOL_CALLS]" + space + "[{",
          .tokens = {"[TOOL_CALLS]"}};
}

/// [TOOL_CALLS]NAME[ARGS]{}, as its later ones have it.
KnownSyntax named_calls() {
  return {.syntax = {.marker = "[TOOL_CALLS]",
                     .before_name = "",
                     .before_arguments = "[ARGS]",
                     .after_arguments = "",
                     .separator = "",
                     .id_length = kMistralIdLength},
          .sign = "[ARGS]{",
          .tokens = {"[TOOL_CALLS]", "[ARGS]"}};
}

}  // namespace

const std::vector<KnownSyntax>& known_syntaxes() {
  static const std::vector all = {tagged_calls(),   braced_calls(),    python_calls(),
                                  listed_calls(""), listed_calls(" "), named_calls()};
  return all;
}

}  // namespace hexlm
