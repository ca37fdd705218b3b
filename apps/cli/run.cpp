#include <fmt/ranges.h>
#include <unistd.h>

#include "api/options_json.hpp"
#include "cli/composer.hpp"
#include "image/image.hpp"

namespace hexlm::cli {
namespace {

/// Its weights wait, so that a bad prompt is refused before they are downloaded or compiled.
api::Model open_lazily(const Arguments& arguments, api::LoadOptions options, Console& console) {
  options.lazy = true;
  return value_of(api::Model::load(arguments.model, options, console.listener()));
}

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

/// Without the spaces and quotes that completion or dragging a file adds.
fs::path typed_path(const std::string& text) {
  const size_t first = text.find_first_not_of(" '\"");
  if (first == std::string::npos) throw Error("/image needs a file's name");
  return text.substr(first, text.find_last_not_of(" '\"") + 1 - first);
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
      if (takes_images && (*text + " ").starts_with(kShow)) {
        const fs::path file = typed_path(text->substr(kShow.size() - 1));
        read_image(file);  // so that a bad one does not take the others with it
        composer.attach(file);
      } else if (!text->empty()) {
        end_answer(arguments, console, model, composer.send(*text, streaming(arguments, console)));
        console.resume();
        composer.save();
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

  if (!arguments.save_file.empty() && arguments.prompt == "" && arguments.images.empty()) {
    if (!arguments.system && arguments.load_file.empty())
      throw Error("there is nothing to save").with_hint("give a --system prompt.").with_kind(ErrorKind::Usage);
    composer.save();
    return print_result(arguments, console, {{"saved", arguments.save_file}}, "");
  }

  if (!arguments.raw) composer.add_question();
  const api::Listener listener = streaming(arguments, console);
  end_answer(arguments, console, model,
             value_of(arguments.raw ? composer.chat.complete(read_prompt(arguments, /*is_message=*/false),
                                                             composer.options, listener)
                                    : composer.chat.reply(composer.options, listener)));
  console.check_cancelled();
  composer.save();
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

}  // namespace hexlm::cli
