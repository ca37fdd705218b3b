#include "base/strings.hpp"
#include "verify/report/html.hpp"
#include "verify/report/report.hpp"

namespace hexlm {
namespace {

using Table = std::vector<std::vector<std::string>>;

constexpr const char* kPageStart = R"(<!doctype html>
<html lang=en><meta charset=utf-8><meta name=viewport content="width=device-width">
<meta http-equiv=Content-Security-Policy content="default-src 'none'; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2430; background: #fff; margin: 1.5em auto; max-width: 62em;
       padding: 0 1em; overflow-wrap: anywhere }
h1 { font-size: 1.45em } h2 { font-size: 1.1em; margin: 1.5em 0 .4em } p { margin: .3em 0 }
.passed, .failed { padding: .6em 1em; border-left: 5px solid #1a7f4b; background: #e9f6ef; white-space: pre-wrap }
.failed { border-color: #c0282d; background: #fcecec }
table { border-collapse: collapse; width: 100% }
td, th { padding: .25em 1.2em .25em 0; text-align: left; vertical-align: top; border-bottom: 1px solid #e2e6eb;
         white-space: pre-wrap }
.answers table { table-layout: fixed }
.charts { display: grid; grid-template-columns: repeat(auto-fit, minmax(22em, 1fr)); gap: .6em 2em }
figure { margin: 0 } figcaption { font-weight: 600 } text { font-size: 11px; fill: #5b6573 }
.grid { fill: #d5dae1 } .bar { fill: #3b74b9 } .over { fill: #c0282d }
</style>
)";

std::string percent(double share) { return fmt::format("{:.1f}%", 100 * share); }

/// Its first row is the heading.
Html table(const Table& rows) {
  Html all;
  for (const std::vector<std::string>& cells : rows) {
    Html row;
    for (const std::string& cell : cells) row += Html::element(&cells == rows.data() ? "th" : "td", cell);
    all += Html::element("tr", row) + "\n";
  }
  return Html::element("table", all);
}

Html section(const char* title, const std::string& note, const Html& content, const char* kind = "") {
  return Html::element("section", {{"class", kind}}, Html::element("h2", title) + Html::element("p", note) + content);
}

Html list_section(const char* title, const std::vector<std::string>& lines) {
  Html items;
  for (const std::string& line : lines) items += Html::element("li", line);
  return lines.empty() ? Html() : section(title, "", Html::element("ul", items));
}

Html verdict(const Report& report) {
  if (!report.fault) {
    return Html::element(
        "div", {{"class", "passed"}},
        Html::element("strong", report.left_out.empty() ? "Verified" : "Verified, with checks left out") +
            fmt::format(" on Qualcomm's simulator, for a context of {} tokens, with QNN {}. Nothing "
                        "here was run on a phone.\n{}{}",
                        report.context, report.qnn_version,
                        report.task ? fmt::format("In {}, {}.", report.task->file, report.task->summary())
                                    : "Only built-in text was tried. --check tries your own task.",
                        report.incoherent ? "\nThe float model talks nonsense, which --allow-incoherent "
                                            "has admitted."
                                          : ""));
  }
  const Fault& fault = *report.fault;
  const std::string place = fault.place().empty() ? "" : " in " + fault.place();
  return Html::element("div", {{"class", "failed"}},
                       Html::element("p", Html::element("strong", fmt::format("Refused: {}{}", fault.title(), place))) +
                           Html::element("p", Html::element("strong", "Found: ") + fault.evidence) +
                           Html::element("p", Html::element("strong", "Remedy: ") + fault.remedy));
}

Html charts(const Report& report) {
  std::array<Chart, 4> all = {{{"1. Float model against quantized weights"},
                               {"2. Quantized against emulator: ranges"},
                               {"2. Quantized against emulator: lowering"},
                               {"3. Emulator against Qualcomm's simulator"}}};
  for (const WeightError& op : report.weights) all[0].points.push_back({op.layer, op.error, op.limit, op.op});
  for (const OpError& op : report.ops) {
    all[1].points.push_back({op.layer, op.clipped, OpError::kMostClipped, op.op + ", clipped"});
    all[1].points.push_back({op.layer, op.coarse, OpError::kMostCoarse, op.op + ", rounded"});
    all[2].points.push_back({op.layer, op.lowering, OpError::kMostLowering, op.op});
  }
  for (const LayerError& op : report.layers)
    all[3].points.push_back({op.layer, op.error, kMostLayerError, op.tensor + " in " + op.graph});
  Html figures;
  for (const Chart& chart : all) figures += chart.draw(report.model_layers);
  if (report.weights.empty() && report.ops.empty()) return {};
  return section("Error by layer",
                 "Both sides of each comparison get the same inputs. A bar is the layer's op that is nearest to its "
                 "limit, the red line; point at it for the name.",
                 Html::element("div", {{"class", "charts"}}, figures));
}

Html divergences(const Report& report) {
  Table rows = {{"Emulator against", "KL divergence", "Limit", ""}};
  if (const auto& agreement = report.with_float) {
    rows.push_back({"the float model", fmt::format("{:.4f}", agreement->kl), fmt::format("{}", report.max_kl),
                    fmt::format("the same best token in {} of {} rows", percent(agreement->top1), agreement->rows)});
  }
  if (report.kl_from_cpu) {
    rows.push_back({"the CPU, on the same weights", fmt::format("{:.4f}", *report.kl_from_cpu),
                    fmt::format("{}", report.max_kl_from_cpu()), "prefill and decode, as the context fills"});
  }
  for (const auto& [name, kl, kl_from_cpu] : report.adapters) {
    const std::string with = "with the adapter " + name;
    if (kl >= 0) rows.push_back({"the float model", fmt::format("{:.4f}", kl), fmt::format("{}", report.max_kl), with});
    rows.push_back({"the CPU, on the same weights", fmt::format("{:.4f}", kl_from_cpu),
                    fmt::format("{}", report.max_kl_from_cpu()), with});
  }
  return rows.size() == 1 ? Html() : section("End to end", "", table(rows));
}

Html cosines(const Report& report) {
  Table rows = {{"Embeddings on the emulator, against", "Mean cosine", "Limit"}};
  for (const auto& [other, cosine] :
       {std::pair("the float model", report.cosine), {"the CPU, on the same weights", report.cosine_with_cpu}}) {
    if (cosine) rows.push_back({other, fmt::format("{:.4f}", *cosine), fmt::format("{}", report.min_cosine)});
  }
  return rows.size() == 1 ? Html() : section("End to end", "", table(rows));
}

Html answers(const Report& report) {
  Table rows = {{"Prompt", "Float model", "NPU graphs, on the emulator"}};
  for (const auto& [prompt, in_float, emulated] : report.answers) rows.push_back({prompt, in_float, emulated});
  return rows.size() == 1 ? Html() : section("Sample answers", "", table(rows), "answers");
}

Html task_answers(const std::optional<TaskResult>& task) {
  if (!task) return {};
  const auto side_by_side = [&](const char* title, bool has_changed) {
    Table rows = {{"Prompt", "Float model", "NPU graphs, on the emulator"}};
    for (const TaskResult::Row& row : task->rows) {
      if (row.has_changed == has_changed)
        rows.push_back({fmt::format("Record {}: {}", row.record, row.prompt), row.in_float, row.built});
    }
    return rows.size() == 1 ? Html() : section(title, "", table(rows), "answers");
  };
  return side_by_side("Your task: answers that changed", true) + side_by_side("Your task: answers that stayed", false);
}

Html ranges(const Report& report) {
  constexpr size_t kShown = 8;
  std::vector<OpError> worst = report.ops;
  std::ranges::stable_sort(worst, std::greater<>(), &OpError::range_loss);
  Table rows = {{"Tensor", "Clipped, of the worst row", "Rounded away, of the mean row"}};
  for (const OpError& op : std::span(worst).first(std::min(kShown, worst.size())))
    rows.push_back({op.op, percent(op.clipped), percent(op.coarse)});
  const auto clipping = std::ranges::count_if(worst, [](const OpError& op) { return op.clipped >= 0.0005; });
  if (worst.empty()) return {};
  return section("Clipping and rounding",
                 fmt::format("{} of {} tensors leave their ranges on the built-in input. These lose the most:",
                             clipping, worst.size()),
                 table(rows));
}

Html sizes(const Report& report) {
  Table rows = {{"", "Size", "Limit", "Used"}};
  for (const Size& size : report.sizes) {
    const auto shown = [&](int64_t amount) { return size.in_bytes ? format_bytes(amount) : std::to_string(amount); };
    rows.push_back({size.what, shown(size.amount), shown(size.limit),
                    percent(static_cast<double>(size.amount) / static_cast<double>(size.limit))});
  }
  const bool executed = !report.binaries.empty() && report.binaries.front().executed;
  if (report.sizes.empty()) return {};
  return section("Sizes",
                 report.binaries.empty() ? ""
                 : executed              ? "The binaries were hashed, loaded again and executed."
                            : "The binaries were hashed. A PC cannot load them, so their graphs were executed before "
                              "they were saved, and a phone replays probes at its first load.",
                 table(rows));
}

Html estimates(const Estimate& estimate) {
  if (estimate.shapes.empty()) return {};
  return section("Estimates",
                 "The compiler's figures, which are no phone's speed." +
                     (estimate.cycles_soc.empty() ? "" : fmt::format(" Cycles are for {}.", estimate.cycles_soc)),
                 table(estimate_table(estimate)));
}

Html findings(const Report& report) {
  return list_section("Left out", report.left_out) + list_section("Worked around", report.workarounds) +
         task_answers(report.task) + charts(report) + divergences(report) + cosines(report) + answers(report) +
         ranges(report) + sizes(report) + estimates(report.estimate);
}

}  // namespace

std::string report_html(const Report& report) {
  const std::string title = fmt::format("{} for {}", report.model, report.soc);
  Html body = Html::element("title", title) + Html::element("h1", title) + verdict(report) + findings(report);
  if (report.vision) body += Html::element("h1", "The vision tower") + findings(*report.vision);
  if (report.draft) body += Html::element("h1", "The draft model") + findings(*report.draft);
  return kPageStart + body.markup() + "\n</html>\n";
}

}  // namespace hexlm
