#include "cli/composer.hpp"

#include <nlohmann/json.hpp>

#include "base/strings.hpp"
#include "image/image.hpp"

namespace hexlm::cli {

// As UTF-16 with CRLF, a prompt takes up to four times its bytes.
constexpr size_t kMaxPromptFileBytes = 4 * kMaxPromptBytes;

std::string read_prompt(const Arguments& arguments, bool is_message) {
  if (arguments.prompt) return *arguments.prompt;
  std::string text =
      read_text(arguments.prompt_file.empty() ? "/dev/stdin" : arguments.prompt_file, kMaxPromptFileBytes);
  if (is_message && text.ends_with('\n')) text.pop_back();
  return text;
}

api::ReplyOptions reply_options(const api::Model& model, const Arguments& arguments) {
  api::ReplyOptions options = arguments.reply;
  if (!arguments.takes_model_sampling) return options;
  const api::ReplyOptions suggested = value_of(model.suggested_options());
  const auto take = [&](const char* flag, auto field) {
    if (!arguments.given_sampling.contains(flag)) options.*field = suggested.*field;
  };
  take("--temperature", &api::ReplyOptions::temperature);
  take("--top-k", &api::ReplyOptions::top_k);
  take("--top-p", &api::ReplyOptions::top_p);
  take("--min-p", &api::ReplyOptions::min_p);
  take("--repetition-penalty", &api::ReplyOptions::repetition_penalty);
  return options;
}

Composer::Composer(const api::Model& model, const Arguments& arguments, Console& console)
    : chat(value_of(api::Chat::start(model, arguments.chat))),
      options(reply_options(model, arguments)),
      arguments_(arguments),
      console_(console) {
  if (!arguments.load_file.empty()) value_of(chat.load(arguments.load_file, console.listener()));
  if (arguments.system) value_of(chat.add({"system", *arguments.system}));
  if (const std::optional<std::string>& given = arguments.schema) {
    options.schema = given->empty() || given->starts_with('{') ? *given : read_text(*given, kMaxJsonBytes);
    if (options.schema.empty()) throw Error("the schema is empty").with_hint("for any JSON, give {{}}.");
  }
  options.drop_old_turns = false;
}

template <class T>
T Composer::named(api::Result<T> result) {
  const std::vector<std::string> files = std::exchange(files_, {});
  for (size_t index = 0; !result && index < files.size(); ++index) {
    api::Error error = result.error();
    const std::string place = fmt::format("image {}:", index + 1);
    if (error.message.starts_with(place))
      result = api::Error{error.kind, error.message.replace(0, place.size() - 1, files[index]), error.hint};
  }
  return value_of(std::move(result));
}

void Composer::attach(const fs::path& file) {
  images_.push_back(read_file(file, kMaxImageFileBytes));
  files_.push_back(file.string());
}

void Composer::add_question() {
  if (!arguments_.chat_file.empty()) return add_chat_file();
  const std::string text = read_prompt(arguments_, /*is_message=*/true);
  if (text.empty() && arguments_.images.empty())
    throw Error("the prompt is empty").with_hint("give it with -p, -f or on standard input.");
  for (const std::string& file : arguments_.images) attach(file);
  named(chat.add({"user", text, std::exchange(images_, {})}, console_.listener()));
}

api::Reply Composer::send(const std::string& text, const api::Listener& listener) {
  return named(chat.send({"user", text, std::exchange(images_, {})}, options, listener));
}

void Composer::save() {
  if (!arguments_.save_file.empty()) value_of(chat.save(arguments_.save_file, options, console_.listener()));
}

void Composer::add_chat_file() {
  const std::string& file = arguments_.chat_file;
  const std::string text = read_text(file, kMaxJsonBytes);
  OrderedJson messages = OrderedJson::array();
  size_t unnamed = 0;
  for (Message& message : parse_messages(text, file)) {
    for (const std::string& source : take_image_sources(message)) {
      if (source.starts_with("data:")) {
        images_.push_back(read_data_url(source));
        files_.push_back("a data URL in " + file);
      } else if (!source.empty()) {
        attach(image_path(source, file));
      } else if (++unnamed <= arguments_.images.size()) {
        attach(arguments_.images[unnamed - 1]);
      }
    }
    messages.push_back(message_json(message, file));
  }
  if (unnamed != arguments_.images.size()) {
    throw Error("{} has {} image parts that name no file, but --image gives {}", file, unnamed,
                arguments_.images.size())
        .with_kind(ErrorKind::Usage);
  }
  options.tools = parse_tools(text, file);
  named(chat.add_json(messages.dump(), std::exchange(images_, {}), console_.listener()));
}

}  // namespace hexlm::cli
