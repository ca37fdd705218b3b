#include "verify/report.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>
#include <set>

#include "base/strings.hpp"

namespace hexlm {
namespace {

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    escaped += letter == '&' ? "&amp;" : letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : std::string(1, letter);
  }
  return escaped;
}

std::string table_row(const std::vector<std::string>& cells, std::string_view tag = "td", bool bad = false) {
  std::string row = bad ? "<tr class=bad>" : "<tr>";
  for (const std::string& cell : cells) row += fmt::format("<{0}>{1}</{0}>", tag, escape_html(cell));
  return row + "</tr>\n";
}

std::string summary_rows(const Report& report) {
  std::string rows = table_row({"QNN", report.qnn_version});
  rows += table_row({"Context, chunk", fmt::format("{}, {}", report.context, report.chunk)});
  rows += table_row({"Emulator against the float model",
                     report.with_float
                         ? fmt::format("KL {:.4f} (limit {}), top-1 {:.3f}, over {} tokens", report.with_float->kl,
                                       report.max_kl, report.with_float->top1, report.with_float->rows)
                         : "not compared: there never was a float model"});
  if (report.kl_from_cpu) {
    rows += table_row({"Emulator against the CPU",
                       fmt::format("KL {:.4f} (limit {})", *report.kl_from_cpu, report.max_kl_from_cpu())});
  }
  rows += table_row({"Simulator against the emulator",
                     report.layers.empty()
                         ? "not reached"
                         : fmt::format("worst layer {:.4f} (limit {})", report.worst_layer_error(), kMostLayerError)});
  if (report.incoherent) rows += table_row({"Incoherent in float", "admitted by --allow-incoherent"});
  for (const BinaryRecord& binary : report.binaries) {
    rows += table_row(
        {binary.file, fmt::format("{}, hashed, {}", format_bytes(binary.bytes),
                                  binary.executed ? "executed" : "not executed (its graphs were, before saving)")});
  }
  return rows;
}

std::string estimate_section(const Estimate& estimate) {
  if (estimate.shapes.empty()) return "";
  std::string rows;
  for (const auto& cells : estimate_table(estimate)) rows += table_row(cells, rows.empty() ? "th" : "td");
  return fmt::format(
      "<h2>Estimates</h2>\n<p>The compiler's figures, which are no phone's speed.{}</p>\n<table>\n{}</table>\n",
      estimate.cycles_soc.empty() ? "" : fmt::format(" Cycles are for {}.", estimate.cycles_soc), rows);
}

std::string report_html(const Report& report) {
  std::string layers = table_row({"Graph", "Layer", "Worst output", "Error"}, "th");
  for (const LayerError& layer : report.layers) {
    layers += table_row({layer.graph, std::to_string(layer.layer), layer.tensor, fmt::format("{:.4f}", layer.error)},
                        "td", layer.error > kMostLayerError);
  }
  return fmt::format(R"(<!doctype html>
<html lang=en><meta charset=utf-8><title>{0}</title>
<style>body{{font:15px system-ui;margin:2em auto;max-width:56em}}td,th{{padding:.15em 1.5em .15em 0;text-align:left}}
.bad{{color:#b00;font-weight:600}}</style>
<h1>{0}</h1>
<p{1}>{2}</p>
<table>
{3}</table>
{5}<h2>Layer by layer</h2>
<table>
{4}</table>
</html>
)",
                     escape_html(fmt::format("{} for {}", report.model, report.soc)),
                     report.verified() ? "" : " class=bad",
                     report.verified() ? "Verified on Qualcomm's simulator. Nothing here was run on a phone."
                                       : "Not verified: " + escape_html(report.failure),
                     summary_rows(report), layers, estimate_section(report.estimate));
}

}  // namespace

double Report::worst_layer_error() const {
  return layers.empty() ? 0 : std::ranges::max(layers, {}, &LayerError::error).error;
}

Json report_json(const Report& report) {
  Json json = {
      {"verified", report.verified()},
      {"failure", report.failure.empty() ? Json() : Json(report.failure)},
      {"model", report.model},
      {"soc", report.soc},
      {"qnn_version", report.qnn_version},
      {"context", report.context},
      {"chunk", report.chunk},
      {"incoherent", report.incoherent},
      {"kl", report.with_float ? Json(report.with_float->kl) : Json()},
      {"top1", report.with_float ? Json(report.with_float->top1) : Json()},
      {"max_kl", report.max_kl},
      {"kl_from_cpu", report.kl_from_cpu ? Json(*report.kl_from_cpu) : Json()},
      {"layer_error", report.worst_layer_error()},
      {"max_layer_error", kMostLayerError},
      {"layers", Json::array()},
      {"binaries", Json::array()},
      {"estimate", estimate_json(report.estimate)},
  };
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
