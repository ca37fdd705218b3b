#include "base/fault.hpp"

#include <array>
#include <nlohmann/json.hpp>

namespace hexlm {

std::string_view name_of(FaultKind kind) {
  static constexpr std::array kNames = {"float_model", "weights",  "clipped_range", "coarse_range", "kv_cache",
                                        "lowering",    "compiler", "device",        "task",         "unexplained"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view Fault::title() const {
  static constexpr std::array kTitles = {"an incoherent float model",      "a fault in the weights",
                                         "a clipped activation range",     "a coarse activation range",
                                         "a fault in the KV cache",        "a fault in the lowering",
                                         "a fault in Qualcomm's compiler", "wrong answers from the NPU",
                                         "changed answers to your task",   "a fault of unknown cause"};
  return kTitles.at(static_cast<size_t>(kind));
}

std::string Fault::place() const {
  std::string text = !layer       ? ""
                     : *layer < 0 ? "the embedding"
                     : in_head    ? "the head"
                                  : fmt::format("layer {}", *layer);
  if (in_tower || in_draft)
    text = fmt::format("the {}{}{}", in_tower ? "vision tower" : "draft model", text.empty() ? "" : ", ", text);
  if (!graph.empty()) text += fmt::format("{}the graph {}", text.empty() ? "" : " of ", graph);
  return op.empty() ? text : fmt::format("{}, at {}", text, op);
}

std::string Fault::message() const {
  return fmt::format("{}{}{}:\n{}", title(), place().empty() ? "" : " in ", place(), evidence);
}

Json failure_json(const Fault& fault) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  return {{"verified", false},
          {"failure", fault.message()},
          {"fault",
           {{"kind", name_of(fault.kind)},
            {"part", fault.in_tower   ? "vision"
                     : fault.in_draft ? "draft"
                                      : "text"},
            {"layer", fault.layer ? Json(*fault.layer) : Json()},
            {"op", or_null(fault.op)},
            {"graph", or_null(fault.graph)},
            {"evidence", fault.evidence},
            {"remedy", fault.remedy}}}};
}

FaultFound::FaultFound(Fault fault)
    : Error(Error("{}", fault.message()).with_hint("{}", fault.remedy).with_kind(ErrorKind::Unverified)),
      fault_(std::move(fault)) {}

}  // namespace hexlm
