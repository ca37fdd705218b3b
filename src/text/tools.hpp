#pragma once

#include "text/codec.hpp"

namespace hexlm {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // a JSON object
};

/// How a model writes a call: marker, before_name, the name, before_arguments, JSON, and after_arguments.
struct ToolSyntax {
  std::string marker = "<tool_call>";
  std::string before_name = "\n{\"name\": \"";
  std::string before_arguments = "\", \"arguments\": ";
  std::string after_arguments = "}\n</tool_call>";
  std::optional<std::string> separator = "\n";  // between calls; nothing if an answer can have only one
  bool is_native = false;                       // the template writes calls so
  bool is_requested = false;                    // it writes none, but lists the tools and asks for calls of this form

  /// Its marker is plain JSON, which an ordinary answer may hold too.
  bool is_bare() const { return !marker.starts_with('<'); }

  /// Has the template write a call, and reads the syntax off that. Where that shows no JSON, it is the default.
  static ToolSyntax of(const TextCodec& codec);
};

/// For a template that writes no calls: turns them and their results into text. Unless the template lists the tools
/// itself, they move from the options into the system prompt.
void spell_out_tools(const ToolSyntax& syntax, std::vector<Message>& messages, ChatOptions& options);

Message assistant_message(const std::string& text, const std::string& reasoning, const std::vector<ToolCall>& calls);

/// From OpenAI's forms to those that templates know: a content of null or of only text parts becomes a string, and a
/// call's arguments an object.
Message normalized(Message message);

}  // namespace hexlm
