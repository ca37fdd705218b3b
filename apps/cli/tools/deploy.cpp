#include <nlohmann/json.hpp>

#include "base/strings.hpp"
#include "cli/tools/commands.hpp"
#include "deploy/deploy.hpp"

namespace hexlm::cli {
namespace {

void write_parts(const Package& package, const ToolArguments& arguments, Console& console) {
  if (!arguments.deploy.is_dry_run) deploy::write_parts(package, arguments.deploy_folder, console);
  Json json = {{"parts", Json::object()}};
  std::vector<std::vector<std::string>> table;
  for (const auto& [part, bytes] : deploy::part_sizes(package)) {
    json["parts"][part] = {{"folder", (arguments.deploy_folder / part).string()}, {"bytes", bytes}};
    table.push_back({(arguments.deploy_folder / part).string(), format_bytes(bytes)});
  }
  print_result(arguments, console, json, format_table(table, ""));
}

}  // namespace

void deploy_command(const ToolArguments& arguments, Console& console) {
  const Package package(arguments.model);
  if (!arguments.deploy_folder.empty()) return write_parts(package, arguments, console);
  const deploy::Outcome done = deploy::to_device(package, arguments.deploy, console);
  const Json json = {{"serial", done.serial},
                     {"soc", done.soc},
                     {"backend", kBackends.name_of(done.backend)},
                     {"pushed", done.pushed},
                     {"pushed_bytes", done.pushed_bytes},
                     {"launcher", done.launcher},
                     {"steps", done.steps},
                     {"verified_backend", kBackends.name_of(done.verified_backend)},
                     {"verified", !arguments.deploy.is_dry_run}};
  if (arguments.deploy.is_dry_run) return print_result(arguments, console, json, join(done.steps, "\n") + "\n");
  print_result(
      arguments, console, json,
      fmt::format(
          "Pushed {} files, {}. On the device, with --backend {}:\n{}To chat with it:\n  adb -s {} shell -t {}\n",
          done.pushed.size(), format_bytes(done.pushed_bytes), kBackends.name_of(done.backend), done.verdict,
          shell_quoted(done.serial), shell_quoted(shell_quoted(done.launcher))));
}

}  // namespace hexlm::cli
