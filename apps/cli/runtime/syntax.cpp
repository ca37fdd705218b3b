#include "cli/syntax.hpp"

namespace hexlm::cli {

std::shared_ptr<Arguments> declare_commands(CLI::App& app) {
  auto arguments = std::make_shared<Arguments>();
  Syntax syntax(app, *arguments, /*takes_checkpoints=*/false);
  syntax.declare_runtime_commands();
  CLI::App& inspect = syntax.package_command("inspect", "Explain a QNN context binary",
                                             std::bind_front(inspect_binary, std::cref(*arguments)));
  inspect.get_option("--model")->description("The binary");
  syntax.qnn(inspect);
  return arguments;
}

}  // namespace hexlm::cli
