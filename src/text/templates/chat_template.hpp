#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "text/templates/chat.hpp"
#include "text/traced_text.hpp"

namespace hexlm {

namespace jinja {
struct Statement;
}

/// Variables such as bos_token, and the text of the token that each names.
using NamedTokens = std::map<std::string, std::string>;

/// A Jinja template that turns messages into a prompt, given the variables that transformers gives it.
class ChatTemplate {
 public:
  /// Errors begin with `place`. One in the syntax is kept until the template is used.
  ChatTemplate(std::string source, std::string place, NamedTokens tokens = {});

  const std::string& source() const { return source_; }

  TracedText render(std::span<const Message> messages, const ChatOptions& options = {}) const;

  /// What it ends a chat with whose last message is an answer. Empty if that cannot be told.
  std::string text_after_answer() const;

 private:
  /// How a plain text is given to the template: as it is, or as [{"type": "text", "text": ...}].
  enum class Content { Text, Parts };

  TracedText render_as(Content content, std::span<const Message> messages, const ChatOptions& options,
                       uint64_t max_steps) const;
  bool shows_text_given_as(Content content) const;

  std::string source_;
  std::string place_;
  NamedTokens tokens_;
  std::shared_ptr<const std::vector<jinja::Statement>> statements_;
  std::optional<Error> syntax_error_;
  Content content_ = Content::Text;
};

}  // namespace hexlm
