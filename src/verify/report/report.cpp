#include "verify/report/report.hpp"

#include <nlohmann/json.hpp>
#include <set>

namespace hexlm {
namespace {

/// What the text model and the tower both have.
Json component_json(const Report& report) {
  Json json = {{"left_out", report.left_out},
               {"workarounds", report.workarounds},
               {"layer_error", report.layers.empty() ? Json() : Json(report.worst_layer_error())},
               {"estimate", estimate_json(report.estimate)}};
  for (const char* list : {"weights", "ops", "layers", "binaries", "sizes"}) json[list] = Json::array();
  for (const WeightError& op : report.weights)
    json["weights"].push_back({{"layer", op.layer}, {"op", op.op}, {"error", op.error}, {"limit", op.limit}});
  for (const OpError& op : report.ops) {
    json["ops"].push_back({{"layer", op.layer},
                           {"op", op.op},
                           {"clipped", op.clipped},
                           {"coarse", op.coarse},
                           {"lowering", op.lowering}});
  }
  for (const Size& size : report.sizes)
    json["sizes"].push_back({{"what", size.what}, {"amount", size.amount}, {"limit", size.limit}});
  std::set<std::string> executed;
  for (const LayerError& layer : report.layers) {
    json["layers"].push_back(
        {{"graph", layer.graph}, {"layer", layer.layer}, {"tensor", layer.tensor}, {"error", layer.error}});
    executed.insert(layer.graph);
  }
  json["graphs_executed"] = executed;
  for (const BinaryRecord& binary : report.binaries) {
    json["binaries"].push_back(
        {{"file", binary.file}, {"bytes", binary.bytes}, {"hash", binary.hash}, {"executed", binary.executed}});
  }
  return json;
}

}  // namespace

double Report::worst_layer_error() const {
  return layers.empty() ? 0 : std::ranges::max(layers, {}, &LayerError::error).error;
}

Json report_json(const Report& report) {
  const auto if_known = [](const std::optional<double>& value) { return value ? Json(*value) : Json(); };
  const auto cosines_of = [&](const Report& part) {
    return Json{{"cosine", if_known(part.cosine)},
                {"cosine_with_cpu", if_known(part.cosine_with_cpu)},
                {"min_cosine", part.min_cosine}};
  };
  Json json = component_json(report);
  json.update({{"verified", report.verified()},
               {"failure", nullptr},
               {"fault", nullptr},
               {"model", report.model},
               {"soc", report.soc},
               {"qnn_version", report.qnn_version},
               {"context", report.context},
               {"chunk", report.chunk},
               {"incoherent", report.incoherent},
               {"kl", report.with_float ? Json(report.with_float->kl) : Json()},
               {"top1", report.with_float ? Json(report.with_float->top1) : Json()},
               {"max_kl", report.max_kl},
               {"kl_from_cpu", if_known(report.kl_from_cpu)},
               {"max_layer_error", kMostLayerError},
               {"adapters", Json::array()},
               {"answers", Json::array()},
               {"check", report.task ? task_json(*report.task) : Json()},
               {"vision", nullptr},
               {"draft_model", report.draft ? report_json(*report.draft) : Json()}});
  if (report.cosine || report.cosine_with_cpu) json.update(cosines_of(report));
  if (report.fault) json.update(failure_json(*report.fault));
  for (const auto& [name, kl, kl_from_cpu] : report.adapters)
    json["adapters"].push_back({{"name", name}, {"kl", kl < 0 ? Json() : Json(kl)}, {"kl_from_cpu", kl_from_cpu}});
  for (const auto& [prompt, in_float, emulated] : report.answers)
    json["answers"].push_back({{"prompt", prompt}, {"float", in_float}, {"emulator", emulated}});
  if (const auto& tower = report.vision) {
    json["vision"] = component_json(*tower);
    json["vision"]["patches"] = tower->context;
    json["vision"].update(cosines_of(*tower));
  }
  return json;
}

void write_report(const Report& report, const fs::path& folder) {
  fs::create_directories(folder);
  write_json(folder / "report.json", report_json(report));
  write_file(folder / "report.html", report_html(report));
}

void remove_report(const fs::path& folder) {
  std::error_code ignored;
  for (const fs::path& path : {folder / "report.json", folder / "report.html", folder}) fs::remove(path, ignored);
}

}  // namespace hexlm
