// The commands that need nothing but the public API.
#include <fmt/ranges.h>
#include <unistd.h>

#include "api/bridge.hpp"
#include "api/options_json.hpp"
#include "base/strings.hpp"
#include "cli/commands.hpp"

namespace hexlm::cli {
namespace {

/// Its weights wait, so that a bad prompt is refused before they are downloaded or compiled.
api::Model open_lazily(const Arguments& arguments, api::LoadOptions options, Console& console) {
  options.lazy = true;
  return value_of(api::Model::load(arguments.model, options, console.listener()));
}

/// From -p, -f or standard input. In a message, the line end that a shell or an editor adds is not meant.
std::string read_prompt(const Arguments& arguments, bool is_message) {
  if (arguments.prompt) return *arguments.prompt;
  std::string text = read_text(arguments.prompt_file.empty() ? "/dev/stdin" : arguments.prompt_file);
  if (is_message && text.ends_with('\n')) text.pop_back();
  return text;
}

/// Adds messages, with the names of their picture files in front of any error about one.
class Composer {
 public:
  Composer(const api::Model& model, const Arguments& arguments, Console& console)
      : chat(value_of(api::Chat::start(model, arguments.chat))),
        options(arguments.reply),
        arguments_(arguments),
        console_(console) {
    if (arguments.system) value_of(chat.add({"system", *arguments.system}));
    if (!arguments.schema.empty())
      options.schema = arguments.schema.starts_with('{') ? arguments.schema : read_text(arguments.schema);
    options.drop_old_turns = false;
  }

  void attach(const fs::path& file) {
    images_.push_back(read_file(file));
    files_.push_back(file.string());
  }

  void add_question() {
    if (!arguments_.chat_file.empty()) return add_chat_file();
    const std::string text = read_prompt(arguments_, /*is_message=*/true);
    if (text.empty() && arguments_.images.empty())
      throw Error("the prompt is empty").with_hint("give it with -p, -f or on standard input.");
    for (const std::string& file : arguments_.images) attach(file);
    named(chat.add({"user", text, std::exchange(images_, {})}, console_.listener()));
  }

  api::Reply send(const std::string& text, const api::Listener& listener) {
    return named(chat.send({"user", text, std::exchange(images_, {})}, options, listener));
  }

  api::Chat chat;
  api::ReplyOptions options;

 private:
  template <class T>
  T named(api::Result<T> result) {
    const std::vector<std::string> files = std::exchange(files_, {});
    for (size_t index = 0; !result && index < files.size(); ++index) {
      api::Error error = result.error();
      const std::string place = fmt::format("image {}:", index + 1);
      if (error.message.starts_with(place))
        result = api::Error{error.kind, error.message.replace(0, place.size() - 1, files[index]), error.hint};
    }
    return value_of(std::move(result));
  }

  /// A part that names no image takes the next --image. Paths count from the file's folder.
  void add_chat_file() {
    constexpr std::string_view kFileUrl = "file://";
    const std::string& file = arguments_.chat_file;
    const std::string text = read_text(file);
    OrderedJson messages = OrderedJson::array();
    size_t unnamed = 0;
    for (Message& message : parse_messages(text, file)) {
      for (const std::string& source : take_image_sources(message)) {
        if (source.starts_with("http://") || source.starts_with("https://"))
          throw Error("{} names the image {}, but hexlm opens no URLs", file, source)
              .with_hint("download it, and name the file.");
        if (source.starts_with("data:")) {
          images_.push_back(read_data_url(source));
          files_.push_back("a data URL in " + file);
        } else if (!source.empty()) {
          attach(fs::path(file).parent_path() / source.substr(source.starts_with(kFileUrl) ? kFileUrl.size() : 0));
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

  const Arguments& arguments_;
  Console& console_;
  std::vector<std::string> images_;
  std::vector<std::string> files_;
};

api::Listener streaming(const Arguments& arguments, Console& console) {
  api::Listener listener = console.listener();
  if (arguments.json) return listener;
  const auto is_reasoning = std::make_shared<bool>(false);
  listener.on_reasoning = [&console, is_reasoning](std::string_view piece) {
    *is_reasoning = true;
    console.show_reasoning(piece);
  };
  listener.on_text = [&console, is_reasoning](std::string_view piece) {
    if (std::exchange(*is_reasoning, false)) console.show_reasoning("\n\n");
    console.print(piece);
  };
  return listener;
}

void end_answer(const Arguments& arguments, Console& console, const api::Model& model, const api::Reply& reply) {
  Json json = reply_json(reply);
  json["backend"] = value_of(model.info()).backend;
  std::string rest = reply.text.ends_with('\n') || (reply.text.empty() && !reply.tool_calls.empty()) ? "" : "\n";
  for (const api::ToolCall& call : reply.tool_calls) rest += fmt::format("{}({})\n", call.name, call.arguments);
  print_result(arguments, console, json, rest);
}

void converse(const Arguments& arguments, Console& console, const api::Model& model, Composer& composer) {
  constexpr std::string_view kShow = "/image ";
  const bool takes_images = value_of(model.info(console.listener())).takes_images;
  composer.options.drop_old_turns = true;
  for (const std::string& file : arguments.images) composer.attach(file);
  console.note(fmt::format("{}Ctrl-C stops an answer, and Ctrl-D ends the chat",
                           takes_images ? "/image FILE adds a picture to the next message, " : ""));
  while (true) {
    try {
      const std::optional<std::string> text = console.ask();
      if (!text) return;
      if (takes_images && text->starts_with(kShow)) {
        composer.attach(text->substr(kShow.size()));
      } else if (!text->empty()) {
        end_answer(arguments, console, model, composer.send(*text, streaming(arguments, console)));
      }
    } catch (const Error& error) {
      console.report(error);
    }
    console.resume();
    console.check_cancelled();
  }
}

}  // namespace

void run_command(const Arguments& arguments, Console& console) {
  sampling_of(arguments.reply);  // refused before any download
  const api::Model model = open_lazily(arguments, arguments.load, console);
  Composer composer(model, arguments, console);
  const bool has_prompt = arguments.prompt || !arguments.prompt_file.empty() || !arguments.chat_file.empty();
  if (!has_prompt && !arguments.raw && ::isatty(STDIN_FILENO) == 1)
    return converse(arguments, console, model, composer);

  if (!arguments.raw) composer.add_question();
  const api::Listener listener = streaming(arguments, console);
  end_answer(arguments, console, model,
             value_of(arguments.raw ? composer.chat.complete(read_prompt(arguments, /*is_message=*/false),
                                                             composer.options, listener)
                                    : composer.chat.reply(composer.options, listener)));
  console.check_cancelled();
}

void tokenize_command(const Arguments& arguments, Console& console) {
  api::LoadOptions options = arguments.load;
  options.backend = "cpu";  // which lays out an image without the tower
  const api::Model model = open_lazily(arguments, options, console);
  Composer composer(model, arguments, console);
  const bool is_chat = !arguments.chat_file.empty() || !arguments.images.empty();
  if (is_chat) composer.add_question();
  const std::vector ids = value_of(is_chat ? composer.chat.tokenize(composer.options, console.listener())
                                           : model.tokenize(read_prompt(arguments, /*is_message=*/false)));
  print_result(arguments, console, {{"ids", ids}}, fmt::format("{}\n", fmt::join(ids, " ")));
}

void serve_command(const Arguments& arguments, Console& console) {
  server::Settings settings = arguments.server;
  settings.chat = arguments.chat;
  if (settings.name.empty())
    settings.name = fs::exists(arguments.model) ? fs::canonical(arguments.model).filename().string() : arguments.model;
  const api::Model model = value_of(api::Model::load(arguments.model, arguments.load, console.listener()));
  server::serve(model, settings, console, [&](const std::string& url) {
    print_result(arguments, console, {{"url", url}, {"model", settings.name}},
                 fmt::format("{} answers at {}\n", settings.name, url));
  });
}

}  // namespace hexlm::cli
