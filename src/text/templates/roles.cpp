#include "text/codec.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"

namespace hexlm {
namespace {

bool is_known(const std::string& role, const TextCodec& codec) {
  constexpr auto kUsual = std::to_array<std::string_view>({"system", "user", "assistant", "tool"});
  return std::ranges::count(kUsual, role) > 0 || codec.template_has("'" + role + "'") ||
         codec.template_has('"' + role + '"');
}

/// Some templates write only a system message that comes first.
bool drops_system_message(const TextCodec& codec, bool is_first) {
  std::vector<Message> probe = {{"system", "probe_system"}, {"user", "?"}};
  if (!is_first) probe.insert(probe.begin(), {{"user", "?"}, {"assistant", "!"}});
  try {
    return codec.render_chat(probe).find("probe_system") == std::string::npos;
  } catch (const Error&) {
    return false;  // the real messages will get its own error
  }
}

}  // namespace

void fit_roles(std::vector<Message>& messages, const TextCodec& codec, Reporter& reporter) {
  std::array<std::optional<bool>, 2> drops;
  std::vector<Message> fitted;
  std::string waiting;
  for (Message& message : messages) {
    if (!is_known(message.role, codec)) {
      reporter.note(fmt::format(
          R"(the role "{}" is none of system, user, assistant and tool, so the model may not know it)", message.role));
    }
    const bool is_first = &message == &messages.front();
    std::optional<bool>& is_dropped = drops.at(is_first ? 0 : 1);
    if (message.role == "system" && !is_dropped) is_dropped = drops_system_message(codec, is_first);
    if (message.role == "system" && is_dropped == true) {
      reporter.note("the chat template leaves out a system message, so hexlm puts it before the user's next one");
      waiting += (waiting.empty() ? "" : "\n\n") + message.content;
      continue;
    }
    if (message.role == "user" && !waiting.empty()) put_before(message, std::exchange(waiting, ""));
    fitted.push_back(std::move(message));
  }
  if (!waiting.empty()) fitted.push_back({"user", waiting});
  messages = std::move(fitted);
}

}  // namespace hexlm
