#include "verify/op_errors.hpp"

#include <cmath>

#include "quant/recipe.hpp"

namespace hexlm {
namespace {

Fault range_fault(const OpError& op, const std::string& recipe) {
  const bool clips = op.mostly_clips();
  Fault fault{op.is_cached ? FaultKind::KvCache
              : clips      ? FaultKind::ClippedRange
                           : FaultKind::CoarseRange,
              op.layer, op.op};
  fault.evidence = clips ? fmt::format("{} cuts off up to {:.1f}% of an ordinary row (limit {:.0f}%)",
                                       op.clips_scores ? "the range of its scores" : "its range", 100 * op.clipped,
                                       100 * OpError::kMostClipped)
                         : fmt::format("{} are so wide that rounding loses {:.1f}% of a row (limit {:.0f}%)",
                                       op.has_coarse_sums ? "the steps of its input" : "its steps", 100 * op.coarse,
                                       100 * OpError::kMostCoarse);
  fault.remedy = "compile the checkpoint again ";
  if (!op.narrow_weight.empty()) {
    fault.remedy += "with " + recipe_with_16_bits(recipe, op.narrow_weight);
  } else if (clips) {
    fault.remedy += "with more varied --calibration, or with none, so that hexlm makes its own.";
  } else {
    fault.remedy += "with --method gptq, which spreads outliers, and with ordinary --calibration text or none.";
  }
  return fault;
}

}  // namespace

double beyond_rounding(double distance, double signal, int columns, const Encoding& encoding) {
  const double steps = encoding.bits == 8 ? 0.5 : 1.5;  // an 8-bit output has only its own rounding to speak of
  const double rounding = steps * std::sqrt(columns) * encoding.scale;
  return std::max(0.0, (distance - rounding) / std::max({signal, rounding, 1e-30}));
}

void OpLedger::enter(const OpError& subject, std::string_view graph, const Comparison& comparison) {
  constexpr int kTellingRows = 16;
  const auto& [expected, found, encoding, is_clipped_within, sum_step] = comparison;
  const auto [place, is_new] = places_.try_emplace(subject.op, errors_.size());
  OpError& op = is_new ? errors_.emplace_back(subject) : errors_[place->second];
  const Range range = encoding.range();
  const Encoding resolution = {encoding.bits, std::max(encoding.scale, sum_step)};
  op.has_coarse_sums = sum_step > encoding.scale;
  for (int row = 0; row < expected.rows; ++row) {
    double cut = 0;
    double rounded = 0;
    double off = 0;
    for (int i = 0; i < expected.columns; ++i) {
      const float value = expected.row(row)[i];
      const float held = std::min(std::max(range.low, value), range.high);
      const float stored = encoding.snap(value / encoding.scale) * encoding.scale;
      cut += (value - held) * (value - held);
      rounded += (held - stored) * (held - stored);
      off += (found.row(row)[i] - stored) * (found.row(row)[i] - stored);
    }
    const double signal = length_of(expected.row(row));
    op.clipped = std::max(op.clipped, std::sqrt(cut) / signal);
    const double unexplained = beyond_rounding(std::sqrt(off), signal, expected.columns, resolution);
    // What coarse sums explain is lost to rounding too.
    if (op.has_coarse_sums && unexplained == 0) rounded += off;
    op.coarse += (std::sqrt(rounded) / signal - op.coarse) / ++op.rows;
    if (is_clipped_within.empty() || is_clipped_within[row] == 0) {
      op.lowering = std::max(op.lowering, unexplained);
    } else if (unexplained > op.clipped) {
      op.clipped = unexplained;
      op.clips_scores = true;
    }
  }
  if (op.lowering > OpError::kMostLowering) {
    throw FaultFound({op.is_cached ? FaultKind::KvCache : FaultKind::Lowering, op.layer, op.op, std::string(graph),
                      fmt::format("on the same inputs, the emulator is {:.1f}% away from the model's own op, which "
                                  "its range does not explain (limit {:.0f}%)",
                                  100 * op.lowering, 100 * OpError::kMostLowering),
                      kOwnFaultRemedy});
  }
  if (op.clipped > OpError::kMostClipped || (op.coarse > OpError::kMostCoarse && op.rows >= kTellingRows))
    throw RangeFaultFound(range_fault(op, recipe_), op);
}

void blame_ranges(const std::vector<OpError>& errors, const std::string& recipe, const std::string& evidence) {
  constexpr double kTellingLoss = 0.25;
  const OpError& worst = *std::ranges::max_element(errors, {}, &OpError::range_loss);
  if (worst.range_loss() < kTellingLoss) {
    const bool is_narrow = std::ranges::any_of(errors, [](const OpError& op) { return !op.narrow_weight.empty(); });
    throw FaultFound({.kind = FaultKind::CoarseRange,
                      .evidence = evidence + ". No op stands out: this is what the NPU's rounding adds up to",
                      .remedy = is_narrow
                                    ? "compile the checkpoint again with --recipe w8a16."
                                    : "compile the checkpoint again with --method gptq and ordinary "
                                      "--calibration text or none. If that is what ran, the limit may be too tight: "
                                      "see --max-kl, and for a tower --min-cosine."});
  }
  Fault fault = range_fault(worst, recipe);
  fault.evidence =
      fmt::format("{}. No range is beyond its own limit; this one is the nearest: {}", evidence, fault.evidence);
  throw RangeFaultFound(fault, worst);
}

}  // namespace hexlm
