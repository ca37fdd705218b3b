#include <nlohmann/json.hpp>

#include "api/bridge.hpp"
#include "cli/commands.hpp"

namespace hexlm::cli {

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
