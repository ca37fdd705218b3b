#pragma once

#include "text/answer/notation.hpp"
#include "text/codec.hpp"

namespace hexlm {

struct ToolCall {
  std::string id;
  std::string name;
  std::string arguments;  // a JSON object
};

/// In the text of an opening, it stands for any white space.
inline constexpr char kGap = '\t';

/// One way to begin a call, up to its arguments.
struct CallOpening {
  std::string name;
  std::string text;
};

/// How a model writes a call: marker, before_name, the name, before_arguments, the arguments, and after_arguments.
struct ToolSyntax {
  std::string marker{kCallStart};
  std::string before_name = "\n{\"name\": \"";
  std::string before_arguments = "\", \"arguments\": ";
  std::string after_arguments = "}\n" + std::string(kCallEnd);
  std::optional<std::string> separator = "\n";  // between calls; nothing if an answer can have only one
  std::optional<std::string> joint;  // if calls stand in one list: all between one's arguments and the next one's name
  std::optional<Notation> notation;  // of the arguments, unless they are JSON
  int id_length = 0;                 // if the template takes only ids of so many letters and digits

  bool is_native = false;     // the template writes calls so
  bool is_requested = false;  // it writes none, but lists the tools and asks for calls of this form
  bool lists_tools = false;   // for calls of this form, written or not

  /// Its marker is plain JSON, which an ordinary answer may hold too.
  bool is_bare() const { return !marker.starts_with('<') && !marker.ends_with(']'); }

  /// As the template writes it.
  std::string opening(const std::string& name) const { return marker + before_name + name + before_arguments; }
  /// Nothing forces a model to write bare JSON just so. It may space it otherwise, or use OpenAI's keys.
  std::vector<CallOpening> openings(const std::string& name) const;

  /// Has the template write a call, and reads the syntax off that. Where that shows neither a known one nor JSON, it is
  /// the default.
  static ToolSyntax of(const TextCodec& codec);
};

struct KnownSyntax {
  ToolSyntax syntax;
  std::string sign;                     // that a template writes only for such calls
  std::vector<std::string> tokens;      // special ones that they have, and that answers must show
  bool is_known_by_its_marker = false;  // as a token, since some of its templates write no calls
};

const std::vector<KnownSyntax>& known_syntaxes();

/// What the template leaves out becomes text: calls and their results; and the tools, which move from the options into
/// the system prompt.
void spell_out_tools(const ToolSyntax& syntax, std::vector<Message>& messages, ChatOptions& options);

Message assistant_message(const std::string& text, const std::string& reasoning, const std::vector<ToolCall>& calls);

/// From OpenAI's forms to those that templates know: a content of null or of only text parts becomes a string, and a
/// call's arguments an object.
Message normalized(Message message);

}  // namespace hexlm
