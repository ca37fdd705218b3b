#include <nlohmann/json.hpp>

#include "api/bridge.hpp"
#include "cli/commands.hpp"

namespace hexlm::cli {
namespace {

/// Such a model can still continue plain text, so it is served.
void note_unusable_template(const api::Model& model, Console& console) {
  api::Chat chat = value_of(api::Chat::start(model));
  value_of(chat.add({.text = "Hello"}));
  if (const auto prompt = chat.tokenize(); !prompt)
    console.note(fmt::format("chat requests will be refused: {}", prompt.error().message));
}

}  // namespace

void serve_command(const Arguments& arguments, Console& console) {
  server::Settings settings = arguments.server;
  settings.chat = arguments.chat;
  if (settings.name.empty())
    settings.name = fs::exists(arguments.model) ? fs::canonical(arguments.model).filename().string() : arguments.model;
  api::LoadOptions load = arguments.load;
  load.lazy = true;
  const api::Model model = value_of(api::Model::load(arguments.model, load, console.listener()));
  // A context that is too large is refused before the download.
  if (settings.chat.context > 0 && !fs::exists(arguments.model))
    value_of(value_of(api::Chat::start(model, settings.chat)).context());
  settings.defaults = reply_options(model, arguments);
  value_of(model.info(console.listener()));
  if (value_of(model.embedding_size()) == 0) note_unusable_template(model, console);
  server::serve(model, settings, console, [&](const std::string& url) {
    print_result(
        arguments, console, {{"url", url}, {"model", settings.name}},
        fmt::format("{} answers at {}\nIts chat page is {}\n", settings.name, url, url.substr(0, url.rfind('/') + 1)));
  });
}

}  // namespace hexlm::cli
