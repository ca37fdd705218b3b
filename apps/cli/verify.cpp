#include <nlohmann/json.hpp>

#include "api/bridge.hpp"
#include "backend/logits.hpp"
#include "cli/commands.hpp"
#include "engine/load/load.hpp"

namespace hexlm::cli {
namespace {

std::string check_build(const Package& package, const LoadOptions& options, ThreadPool& pool, Console& console,
                        Json& json) {
  const Soc& soc = find_soc(options.soc);
  const bool emulates = options.backend == BackendChoice::Emulator;
  const bool executes = !emulates && (!npu_is_simulated() ||
                                      package.build(soc, package.graph(WeightsWanted::EmbeddingsOnly)).loads_on_pc());
  json = {{"soc", soc.name}, {"binaries_executed", executes}, {"probes", 0}};
  if (!executes && package.manifest().in_deliveries)
    return fmt::format("{}: only its device can replay the probes\n", soc.name);

  const auto [logits, drift, cache_drift, share_of_limit] = verify_build(package, options, pool, console);
  const bool embeds = package.graph(WeightsWanted::EmbeddingsOnly).is_embedder();
  json.update({{"probes", logits.rows},
               {embeds ? "cosine" : "kl", embeds ? logits.cosine : logits.kl},
               {"drift", drift},
               {"cache_drift", cache_drift},
               {"share_of_limit", share_of_limit}});
  std::string text =
      fmt::format("{}: the probes give the recorded answers ({} {:.4f}; the worst tensor is at {:.0f}% of its limit)\n",
                  soc.name, embeds ? "cosine" : "KL", embeds ? logits.cosine : logits.kl, 100 * share_of_limit);
  if (package.has_vision()) {
    const ProbeResult of_tower = verify_build(package.vision(), options, pool, console);
    json.update({{"vision_drift", of_tower.drift}, {"vision_share_of_limit", of_tower.share_of_limit}});
    text += fmt::format("{}: so do the vision tower's (the worst tensor is at {:.0f}% of its limit)\n", soc.name,
                        100 * of_tower.share_of_limit);
  }
  if (package.has_draft() && std::ranges::count(package.draft().socs(), &soc) > 0) {
    const ProbeResult of_draft =
        within("the draft model", [&] { return verify_build(package.draft(), options, pool, console); });
    json["draft_share_of_limit"] = of_draft.share_of_limit;
    text += fmt::format("{}: so do the draft model's (the worst tensor is at {:.0f}% of its limit)\n", soc.name,
                        100 * of_draft.share_of_limit);
  }
  return executes
             ? text
             : text + fmt::format(
                          "{}: that was the package's graphs, and not its binaries, which only the device executes\n",
                          soc.name);
}

}  // namespace

void verify_command(const Arguments& arguments, Console& console) {
  const Package package(arguments.model);
  LoadOptions options = load_options_of(arguments.load);
  const std::vector<const Soc*> socs = builds_to_check(package, options);
  const int files = package.check_hashes(socs, console);

  ThreadPool pool(arguments.load.threads);
  Json json = {{"verified", true}, {"files", files}, {"builds", Json::array()}};
  std::string text = fmt::format("{} files have their hashes\n", files);
  if (arguments.checks_only_hashes) return print_result(arguments, console, json, text);
  for (const Soc* soc : socs) {
    options.soc = soc->name;
    text += check_build(package, options, pool, console, json["builds"].emplace_back());
  }
  if (options.backend == BackendChoice::Cpu) {
    const std::unique_ptr<Model> model = load_package(package, options, pool, console);
    log_normalizer(model->start(1)->forward({Tokens{0}}));
    text += "the CPU runs it\n";
  } else if (socs.empty()) {
    text += "the package has no NPU build\n";
  }
  print_result(arguments, console, json, text);
}

}  // namespace hexlm::cli
