#include <fmt/ranges.h>

#include <sstream>

#include "api/bridge.hpp"
#include "cli/commands.hpp"
#include "cli/composer.hpp"

namespace hexlm::cli {
namespace {

std::vector<std::string> lines_of(const std::string& text) {
  std::vector<std::string> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) {
    if (line.ends_with('\r')) line.pop_back();
    lines.push_back(line);
  }
  return lines;
}

}  // namespace

void embed_command(const Arguments& arguments, Console& console) {
  std::vector<std::string> texts = arguments.texts;
  if (texts.empty()) texts = lines_of(read_prompt(arguments, /*is_message=*/false));
  if (texts.empty())
    throw Error("there is no text to embed").with_hint("give -p TEXT, or -f FILE.").with_kind(ErrorKind::Usage);
  const api::Model model = value_of(api::Model::load(arguments.model, arguments.load, console.listener()));
  const api::Embeddings embeddings = value_of(model.embed(texts, arguments.embed, console.listener()));
  std::string text;
  for (const std::vector<float>& vector : embeddings.vectors) text += fmt::format("{}\n", fmt::join(vector, " "));
  print_result(
      arguments, console,
      {{"embeddings", embeddings.vectors}, {"tokens", embeddings.tokens}, {"backend", value_of(model.info()).backend}},
      text);
}

}  // namespace hexlm::cli
