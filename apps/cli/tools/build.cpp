// The commands that write packages.
#include <nlohmann/json.hpp>

#include "base/strings.hpp"
#include "cli/tools/commands.hpp"

namespace hexlm::cli {
namespace {

std::string target_soc(const ToolArguments& arguments, Console& console) {
  if (arguments.aot_config.empty()) {
    if (!arguments.compile.soc.empty()) return arguments.compile.soc;
    throw Error("--soc is required")
        .with_hint("add, for example, --soc SM8650 or --soc \"8 Gen 3\".")
        .with_kind(ErrorKind::Usage);
  }
  const Config machine = Config::load(arguments.aot_config).child("target_machine");
  const Soc& soc = find_soc(machine.get<std::string>("htp_chipset"));
  const auto arch = machine.get("htp_arch", fmt::format("V{}", soc.htp));
  if (arch.empty() || arch.substr(1) != std::to_string(soc.htp)) {
    throw Error("{} is \"{}\", but {} has V{}", machine.where("htp_arch"), arch, soc.name, soc.htp);
  }
  if (!arguments.compile.soc.empty() && find_socs(arguments.compile.soc) != std::vector{&soc}) {
    throw Error("{} is {}, but --soc says {}", machine.where("htp_chipset"), soc.name, arguments.compile.soc)
        .with_kind(ErrorKind::Usage);
  }
  console.note(fmt::format("of {}, only the SoC is used: {}, with all of its VTCM", arguments.aot_config, soc.name));
  return std::string(soc.name);
}

std::string describe_component(const Report& report) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("  {:29}{}\n", label, value);
  };
  if (report.with_float)
    line("emulator against float:", fmt::format("KL {:.4f} (limit {})", report.with_float->kl, report.max_kl));
  for (const AdapterAgreement& adapter : report.adapters) {
    if (adapter.kl >= 0) line(fmt::format("  with {}: ", adapter.name), fmt::format("KL {:.4f}", adapter.kl));
  }
  if (report.cosine)
    line("emulator against float:", fmt::format("cosine {:.4f} (limit {})", *report.cosine, report.min_cosine));
  line("emulator against CPU:",
       report.kl_from_cpu ? fmt::format("KL {:.4f} (limit {})", *report.kl_from_cpu, report.max_kl_from_cpu())
                          : fmt::format("cosine {:.4f} (limit {})", *report.cosine_with_cpu, report.min_cosine));
  line("simulator against emulator:",
       fmt::format("{:.2f}% in the worst layer (limit {}%)", 100 * report.worst_layer_error(), 100 * kMostLayerError));
  if (report.task) line("your task, on the emulator:", report.task->summary());
  uint64_t bytes = 0;
  for (const BinaryRecord& binary : report.binaries) bytes += binary.bytes;
  line("context binaries:", fmt::format("{}, {}; {}", report.binaries.size(), format_bytes(bytes),
                                        report.binaries.front().executed ? "loaded again and executed"
                                                                         : "hashed, but only a phone can load them"));
  text += describe_cycles(report.estimate);
  if (!report.workarounds.empty())
    line("worked around:", fmt::format("{} of the checks' findings; the report says how", report.workarounds.size()));
  for (const std::string& check : report.left_out) line("left out:", check);
  return text;
}

std::string describe_build(const Report& report, const fs::path& folder) {
  std::string text = fmt::format("{} is verified for {}, with a context of {} tokens\n{}", folder.string(), report.soc,
                                 report.context, describe_component(report));
  if (report.vision)
    text += fmt::format("So is its vision tower, for up to {} patches\n{}", report.vision->context,
                        describe_component(*report.vision));
  if (report.draft) text += "So is its draft model\n" + describe_component(*report.draft);
  return text + fmt::format("The report is {}\n", (folder / build_file(report.soc, "report.html")).string());
}

}  // namespace

CompileOptions compile_options(const ToolArguments& arguments, Console& console) {
  CompileOptions options = arguments.compile;
  options.soc = target_soc(arguments, console);
  options.task = arguments.task();
  options.qnn_folder = arguments.load.qnn_folder;
  return options;
}

std::string describe_cycles(const Estimate& estimate) {
  if (estimate.cycles_soc.empty()) return "";
  if (estimate.prompt_tokens == 0) {
    std::vector<std::string> tiles;
    tiles.reserve(estimate.shapes.size());
    for (const ShapeCost& tile : estimate.shapes)
      tiles.push_back(fmt::format("{} for {} patches", tile.cost.cycles, tile.shape.rows));
    return fmt::format("  estimated cycles a tile:     {} (for {}; no phone's speed)\n", format_list(tiles),
                       estimate.cycles_soc);
  }
  return fmt::format(
      "  estimated cycles a token:    {} in a prompt of {}, {} to decode after {} (for {}; no phone's speed)\n",
      estimate.prompt.cycles / estimate.prompt_tokens, estimate.prompt_tokens, estimate.decode.cycles, estimate.depth,
      estimate.cycles_soc);
}

void quantize_command(const ToolArguments& arguments, Console& console) {
  Source source(arguments.source(), console);
  ThreadPool pool(arguments.load.threads);
  const Json json = write_package(source, arguments.compile.quantize, arguments.compile.output, pool, console);
  const std::string quality =
      json["cosine"].is_number()
          ? fmt::format(", cosine {:.4f} with the float model on built-in text", json["cosine"].get<double>())
      : json["kl"].is_null()
          ? ""
          : fmt::format(", KL {:.4f} from the float model on built-in text", json["kl"].get<double>());
  std::string text = fmt::format("{}: {}{}\n", arguments.compile.output.string(), format_bytes(json["bytes"]), quality);
  for (const Json& adapter : json["adapters"])
    text += fmt::format("  with the adapter {}: KL {:.4f}\n", adapter["name"].get<std::string>(),
                        adapter["kl"].get<double>());
  print_result(arguments, console, json, text);
}

void compile_command(const ToolArguments& arguments, Console& console) {
  Source source(arguments.source(), console);
  const CompileOptions options = compile_options(arguments, console);
  ThreadPool pool(arguments.load.threads);
  const std::vector<Report> reports = compile_each(source, options, pool, console);
  const fs::path folder = options.output.empty() ? fs::path(arguments.model) : options.output;
  std::string text;
  for (const Report& report : reports) text += report.verified() ? describe_build(report, folder) : "";
  print_result(arguments, console, reports_json(reports), text);
  require_verified(reports, folder);
}

}  // namespace hexlm::cli
