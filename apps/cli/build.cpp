// The commands that write and check packages.
#include <nlohmann/json.hpp>

#include "base/strings.hpp"
#include "cli/commands.hpp"
#include "graph/print.hpp"
#include "quant/narrow.hpp"
#include "verify/probes.hpp"

namespace hexlm::cli {
namespace {

uint64_t package_bytes(const fs::path& folder) {
  uint64_t bytes = fs::file_size(folder / kManifestFile);
  const Package package(folder);
  for (const auto& entry : package.manifest().files) bytes += entry.second.bytes;
  return bytes;
}

std::string target_soc(const Arguments& arguments, Console& console) {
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
  if (!arguments.compile.soc.empty() && &find_soc(arguments.compile.soc) != &soc) {
    throw Error("{} is {}, but --soc says {}", machine.where("htp_chipset"), soc.name, arguments.compile.soc)
        .with_kind(ErrorKind::Usage);
  }
  console.note(fmt::format("of {}, only the SoC is used: {}, with all of its VTCM", arguments.aot_config, soc.name));
  return std::string(soc.name);
}

std::string describe_part(const Report& report) {
  std::string text;
  const auto line = [&](std::string_view label, const std::string& value) {
    text += fmt::format("  {:29}{}\n", label, value);
  };
  if (report.with_float)
    line("emulator against float:", fmt::format("KL {:.4f} (limit {})", report.with_float->kl, report.max_kl));
  if (report.cosine)
    line("emulator against float:", fmt::format("cosine {:.4f} (limit {})", *report.cosine, report.min_cosine));
  line("emulator against CPU:",
       report.kl_from_cpu ? fmt::format("KL {:.4f} (limit {})", *report.kl_from_cpu, report.max_kl_from_cpu())
                          : fmt::format("cosine {:.4f} (limit {})", *report.cosine_with_cpu, report.min_cosine));
  line("simulator against emulator:",
       fmt::format("{:.2f}% in the worst layer (limit {}%)", 100 * report.worst_layer_error(), 100 * kMostLayerError));
  uint64_t bytes = 0;
  for (const BinaryRecord& binary : report.binaries) bytes += binary.bytes;
  line("context binaries:", fmt::format("{}, {}", report.binaries.size(), format_bytes(bytes)));
  text += describe_cycles(report.estimate);
  if (!report.workarounds.empty())
    line("worked around:", fmt::format("{} of QNN's failures", report.workarounds.size()));
  for (const std::string& check : report.left_out) line("left out:", check);
  return text;
}

std::string describe_build(const Report& report, const fs::path& folder) {
  std::string text = fmt::format("{} is verified for {}, with a context of {} tokens\n{}", folder.string(), report.soc,
                                 report.context, describe_part(report));
  if (report.vision)
    text += fmt::format("So is its vision tower, for up to {} patches\n{}", report.vision->context,
                        describe_part(*report.vision));
  return text + fmt::format("The report is {}\n", (folder / build_file(report.soc, "report.html")).string());
}

}  // namespace

CompileOptions compile_options(const Arguments& arguments, const Package* package, Console& console) {
  CompileOptions options = arguments.compile;
  options.soc = target_soc(arguments, console);
  if (package != nullptr && arguments.has_quantize_options) {
    throw Error("{} is already quantized, so --recipe, --method and --calibration cannot apply", arguments.source.model)
        .with_hint("name its checkpoint instead: {}", package->manifest().source.model)
        .with_kind(ErrorKind::Usage);
  }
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

void quantize_command(const Arguments& arguments, Console& console) {
  Source source(arguments.source, console);
  ThreadPool pool(arguments.threads);
  const fs::path& folder = arguments.compile.output;
  Draft draft(folder);
  const Quantized model = quantize(source, arguments.compile.quantize, draft, pool, console);
  Json json = {{"package", folder.string()},
               {"kl", nullptr},
               {"kept_at_16_bits", names_of(model.graph, kept_at_16_bits(model.graph))}};
  std::string quality;
  if (model.reference) {
    const double kl = model.reference->logits.compare(*make_cpu_model(model.graph, pool), console).kl;
    json["kl"] = kl;
    note_unmeasured_activations(model.graph, console);
    quality = fmt::format(", KL {:.4f} from the float model on built-in text", kl);
  }
  draft.commit(model.provenance, console);
  json["bytes"] = package_bytes(folder);
  print_result(arguments, console, json,
               fmt::format("{}: {}{}\n", folder.string(), format_bytes(json["bytes"]), quality));
}

void compile_command(const Arguments& arguments, Console& console) {
  Source source(arguments.source, console);
  const CompileOptions options = compile_options(arguments, source.package(), console);
  ThreadPool pool(arguments.threads);
  const Report report = compile(source, options, pool, console);
  const fs::path folder = options.output.empty() ? fs::path(arguments.source.model) : options.output;
  print_result(arguments, console, report_json(report), report.verified() ? describe_build(report, folder) : "");
  if (report.verified()) return;
  throw Error("{}", report.fault->message())
      .with_hint("{}\nNo build was written. The report is {}", report.fault->remedy,
                 (failure_folder(folder, report.soc) / "report.html").string())
      .with_kind(ErrorKind::Unverified);
}

void verify_command(const Arguments& arguments, Console& console) {
  const Package package(arguments.source.model);
  LoadOptions options = arguments.open.load;
  const bool only_one = !options.soc.empty() || (!npu_is_simulated() && !package.socs().empty());
  const std::vector<const Soc*> socs = only_one ? std::vector{&choose_soc(package, options)} : package.socs();
  const int files = package.check_hashes(socs, console);
  ThreadPool pool(arguments.threads);
  Json json = {{"verified", true}, {"files", files}, {"builds", Json::array()}};
  std::string text = fmt::format("{} files have their hashes\n", files);
  for (const Soc* soc : socs) {
    options.soc = soc->name;
    const auto [logits, drift] = verify_build(package, options, pool, console);
    json["builds"].push_back({{"soc", soc->name}, {"probes", logits.rows}, {"kl", logits.kl}, {"drift", drift}});
    text += fmt::format("{}: the probes give the recorded answers (KL {:.4f}; the worst layer is {:.1f}% off)\n",
                        soc->name, logits.kl, 100 * drift);
    if (!package.has_vision()) continue;
    const double of_tower = json["builds"].back()["vision_drift"] =
        verify_build(package.vision(), options, pool, console).drift;
    text += fmt::format("{}: so do the vision tower's (the worst layer is {:.1f}% off)\n", soc->name, 100 * of_tower);
  }
  print_result(arguments, console, json, socs.empty() ? text + "the package has no NPU build\n" : text);
}

}  // namespace hexlm::cli
