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

void write_packs(const Package& package, const ToolArguments& arguments, Console& console) {
  const fs::path folder = arguments.deploy_folder;
  const std::string name = (fs::absolute(folder) / "").lexically_normal().parent_path().filename();
  Json json = {{"packs", Json::array()}, {"targeting", (folder / deploy::kTargetingFile).string()}};
  std::vector<std::vector<std::string>> table;
  std::vector<std::string> modules;
  for (const deploy::Pack& pack : deploy::write_ai_packs(
           package, folder, {*arguments.packs_name, arguments.pack_bytes, arguments.deploy.is_dry_run}, console)) {
    json["packs"].push_back(
        {{"name", pack.name}, {"part", pack.part}, {"folder", (folder / pack.name).string()}, {"bytes", pack.bytes}});
    table.push_back({(folder / pack.name).string(), format_bytes(pack.bytes)});
    modules.push_back(fmt::format("\":{}:{}\"", name, pack.name));
  }
  print_result(arguments, console, json,
               fmt::format(R"({0}
With {1}/ in the root of the app's project, add to settings.gradle.kts:
  include({2})
and to android {{ }} in the app's build.gradle.kts:
  assetPacks += listOf({2})
  bundle {{
    deviceTargetingConfig = file("../{1}/{3}")
    deviceGroup {{ enableSplit = true; defaultGroup = "other" }}
  }}
and to gradle.properties:
  android.experimental.enableDeviceTargetingConfigApi=true
)",
                           format_table(table, ""), name, join(modules, ", "), deploy::kTargetingFile));
}

}  // namespace

void deploy_command(const ToolArguments& arguments, Console& console) {
  const Package package(arguments.model);
  if (arguments.packs_name) return write_packs(package, arguments, console);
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
  const fs::path& report = arguments.deploy.report;
  const std::string adb = "adb -s " + shell_quoted(done.serial);
  const std::string launcher = shell_quoted(shell_quoted(done.launcher));
  print_result(
      arguments, console, json,
      fmt::format(
          "Pushed {} files, {}. On the device, with --backend {}:\n{}To chat with it, or to ask once:\n"
          "  {} shell -t {}\n  {} exec-out {} -p \"Hello there\"\n",
          done.pushed.size(), format_bytes(done.pushed_bytes), kBackends.name_of(done.backend),
          report.empty() ? done.verdict : fmt::format("it is verified and timed; the report is {}\n", report.string()),
          adb, launcher, adb, launcher));
}

}  // namespace hexlm::cli
