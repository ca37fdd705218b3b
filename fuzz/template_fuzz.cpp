// The input is a chat template.
#include <cstdint>

#include "text/templates/chat_template.hpp"
#include "text/utf8.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hexlm;
  static const std::vector<Message> messages = {
      {"system", " Be brief.\n"},
      {"user", "", R"({"content": [{"type": "image"}, {"type": "text", "text": "Café 語 </s>"}]})"},
      {"assistant", "<think>é</think>", R"({"tool_calls": [{"function": {"name": "f", "arguments": {"x": 1.5}}}]})"},
      {"tool", "😀"},
  };
  const ChatTemplate subject(std::string(reinterpret_cast<const char*>(data), size), "template",
                             {{"eos_token", "</s>"}});

  TracedText prompt;
  try {
    prompt = subject.render(messages, {.tools_json = R"([{"function": {"name": "f"}}])", .thinking = false});
  } catch (const Error&) {
    return 0;
  }
  utf8::check(prompt.view(), "the prompt");  // an error here is a finding
  return 0;
}
