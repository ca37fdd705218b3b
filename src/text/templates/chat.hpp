#pragma once

#include <ctime>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.hpp"

namespace hexlm {

struct Message {
  std::string role;
  std::string content;

  /// Empty, or further fields as a JSON object: tool_calls, name, reasoning_content. A "content" in it, such as a
  /// list of parts like {"type": "image"}, takes the place of `content`.
  std::string extra_json;

  /// The start and size of each part of `content` that hexlm wrote in the template's stead. Special tokens count there.
  std::vector<std::pair<size_t, size_t>> own_words;

  bool operator==(const Message&) const = default;
};

struct ChatOptions {
  bool add_generation_prompt = true;
  std::string tools_json;                  // empty, or a JSON list of function schemas
  std::optional<bool> thinking;            // the template's enable_thinking; unset leaves its default
  bool parse_special_in_messages = false;  // whether a typed "<|im_end|>" becomes the control token
  std::optional<std::tm> now;              // for a template that writes the date; unset is the local time
  bool continues_last = false;             // the prompt ends within the last message, in place of a generation prompt
};

/// For hexlm's own texts, so that a build is the same on any day.
inline constexpr std::tm kFixedDate = {.tm_mday = 1, .tm_mon = 6, .tm_year = 125, .tm_wday = 2, .tm_yday = 181};

/// All its fields. `name` is for errors.
OrderedJson message_json(const Message& message, std::string_view name);

/// Puts a paragraph before the message's content, be that a text or a list of parts.
void put_before(Message& message, const std::string& paragraph);

/// A user's message that shows some images, and then has the text.
Message message_with_images(const std::string& text, int images);

/// Gives each part of the content that is an image the one form that all templates know, and returns what each named as
/// its file or URL; empty where it named nothing. Throws at a part that is neither an image nor text.
std::vector<std::string> take_image_sources(Message& message);

/// The file that such a source means, which may be relative to the chat's own. Throws at a URL on the web.
fs::path image_path(std::string_view source, const fs::path& chat_file);

/// Reads a list of messages, or an object with "messages". Errors begin with `source`.
std::vector<Message> parse_messages(std::string_view json, std::string_view source);

/// The "tools" of such an object, for `ChatOptions::tools_json`. Empty if it has none.
std::string parse_tools(std::string_view json, std::string_view source);

}  // namespace hexlm
