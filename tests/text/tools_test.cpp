#include "text/answer/tools.hpp"

#include "text/fixtures.hpp"

namespace hexlm::test {
namespace {

class ToolsTest : public ::testing::Test {
 protected:
  static constexpr const char* kTurns = "{% for m in messages %}[{{ m.role }}] {{ m.content }}\n{% endfor %}";

  /// The prompt for a call and its result.
  std::string prompt_with(const std::string& chat_template) {
    const TempDir folder;
    fs::copy_file(text_fixture("byte_level") / "tokenizer.json", folder / "tokenizer.json");
    write_file(folder / "chat_template.jinja", chat_template);
    const TextCodec codec = TextCodec::load(folder.path());
    syntax = ToolSyntax::of(codec);
    std::vector<Message> messages = {
        {"user", "Rain?"}, assistant_message("", "", {{.name = "weather", .arguments = "{}"}}), {"tool", "Dry."}};
    ChatOptions options{.tools_json = R"([{"type": "function", "function": {"name": "weather"}}])"};
    spell_out_tools(syntax, messages, options);
    return codec.render_chat(messages, options);
  }

  ToolSyntax syntax;
};

// As SmolLM3's does.
TEST_F(ToolsTest, ATemplateThatAsksForCallsButWritesNoneKeepsItsOwnWords) {
  const std::string listing =
      R"({% for tool in tools %}Use {{ tool.function.name }} so: <tool_call>{{ '\n' }}{"name": ...}. {% endfor %})";
  EXPECT_EQ(prompt_with(listing + kTurns),
            "Use weather so: <tool_call>\n{\"name\": ...}. [user] Rain?\n"
            "[assistant] <tool_call>\n{\"name\": \"weather\", \"arguments\": {}}\n</tool_call>\n[tool] Dry.\n");
  EXPECT_TRUE(syntax.is_requested);
}

TEST_F(ToolsTest, ATemplateThatAsksForAnotherSyntaxIsNotGivenTheTools) {
  const std::string listing = "{% for tool in tools or [] %}Use {{ tool.function.name }}() in Python. {% endfor %}";
  EXPECT_THAT(prompt_with(listing + kTurns),
              AllOf(::testing::StartsWith("[system] These functions"), HasSubstr("[user] <tool_response>\nDry.")));
  EXPECT_FALSE(syntax.is_requested);
}

}  // namespace
}  // namespace hexlm::test
