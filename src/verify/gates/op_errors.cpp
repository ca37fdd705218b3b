#include "verify/gates/op_errors.hpp"

#include <cmath>

namespace hexlm {
namespace {

Fault range_fault(const OpError& op, Recipe recipe) {
  const bool clips = op.mostly_clips();
  Fault fault{op.is_cached ? FaultKind::KvCache
              : clips      ? FaultKind::ClippedRange
                           : FaultKind::CoarseRange,
              op.layer, op.op};
  fault.evidence = clips ? fmt::format("{} cuts off up to {:.1f}% of an ordinary row (limit {:.0f}%)",
                                       op.range.of == RangeId::Of::Scores ? "the range of its scores" : "its range",
                                       100 * op.clipped, 100 * OpError::kMostClipped)
                         : fmt::format("{} are so wide that rounding loses {:.1f}% of a row (limit {:.0f}%)",
                                       op.has_coarse_input ? "the steps of its input" : "its steps", 100 * op.coarse,
                                       100 * OpError::kMostCoarse);
  fault.remedy = "compile the checkpoint again ";
  if (!op.narrow_weight.empty()) {
    recipe.keep_16_bits.push_back(op.narrow_weight);
    fault.remedy += "with " + recipe.option();
  } else if (clips) {
    fault.remedy += "with more varied --calibration, or with none, so that hexlm makes its own.";
  } else {
    fault.remedy += "with --method gptq, which spreads outliers, and with ordinary --calibration text or none.";
  }
  return fault;
}

/// A divergence is a mean over rows, so one row that is clipped says little.
double mean_loss(const OpError& op) { return std::max(op.mean_clipped, op.coarse); }

/// Independent errors add up by their squares.
double share_of_layer(const std::vector<OpError>& errors, int layer) {
  double own = 0;
  double all = 0;
  for (const OpError& op : errors) {
    const double squared = mean_loss(op) * mean_loss(op);
    all += squared;
    if (op.layer == layer) own += squared;
  }
  return own / all;
}

}  // namespace

double beyond_rounding(double distance, double signal, int columns, const Encoding& encoding) {
  constexpr double kNotFinite = 100;  // floats can be so; a report holds only numbers
  if (!std::isfinite(distance)) return kNotFinite;
  const double steps = encoding.bits == 8 ? 0.5 : 1.5;  // an 8-bit output has only its own rounding to speak of
  const double rounding = steps * std::sqrt(columns) * encoding.scale;
  return std::max(0.0, (distance - rounding) / std::max({signal, rounding, 1e-30}));
}

std::vector<float> units_of(std::span<const float> row, const Encoding& encoding) {
  constexpr float kRelativeStep = 0x1p-10F;
  constexpr float kLeastNormal = 0x1p-14F;
  std::vector<float> units(row.size(), 1);
  if (!encoding.is_fp16) return units;
  std::ranges::transform(row, units.begin(), [](float value) { return std::abs(value); });
  std::ranges::nth_element(units, units.begin() + std::ssize(units) / 2);
  const float least = std::max(units[units.size() / 2], kLeastNormal);
  std::ranges::transform(row, units.begin(),
                         [&](float value) { return std::max(std::abs(value), least) * kRelativeStep; });
  return units;
}

void OpLedger::enter(const OpError& subject, std::string_view graph, const Comparison& comparison) {
  constexpr int kTellingRows = 16;
  const auto& [expected, found, encoding, is_clipped_within, inner_step] = comparison;
  const auto [place, is_new] = places_.try_emplace(subject.op, errors_.size());
  OpError& op = is_new ? errors_.emplace_back(subject) : errors_[place->second];
  const Range range = encoding.range();
  const Encoding resolution = {encoding.bits, std::max(encoding.scale, inner_step)};
  op.has_coarse_input = inner_step > encoding.scale;
  for (int row = 0; row < expected.rows; ++row) {
    double cut = 0;
    double rounded = 0;
    double off = 0;
    double squares = 0;
    const std::vector<float> units = units_of(expected.row(row), encoding);
    for (int i = 0; i < expected.columns; ++i) {
      const auto squared = [&](float amount) { return amount / units[i] * (amount / units[i]); };
      const float value = expected.row(row)[i];
      const float held = std::min(std::max(range.low, value), range.high);
      const float stored = encoding.snap(value / encoding.scale) * encoding.scale;
      cut += squared(value - held);
      rounded += squared(held - stored);
      off += squared(found.row(row)[i] - stored);
      squares += squared(value);
    }
    const double signal = std::max(std::sqrt(squares), 1e-30);
    const double unexplained = beyond_rounding(std::sqrt(off), signal, expected.columns, resolution);
    if (op.of_adapters && squares == 0 && unexplained == 0) continue;
    // What a coarse input explains is lost to rounding too.
    if (op.has_coarse_input && unexplained == 0) rounded += off;
    // A row of zeros cannot lose more than itself.
    op.coarse += (std::min(std::sqrt(rounded) / signal, 1.0) - op.coarse) / ++op.rows;

    const bool clips_within = !is_clipped_within.empty() && is_clipped_within[row] != 0;
    if (!clips_within) op.lowering = std::max(op.lowering, unexplained);
    const bool scores_clip_more = clips_within && unexplained > std::sqrt(cut) / signal;
    const double clipped = scores_clip_more ? unexplained : std::sqrt(cut) / signal;
    op.mean_clipped += (clipped - op.mean_clipped) / op.rows;
    if (clipped > op.clipped) {
      op.clipped = clipped;
      op.range = scores_clip_more ? RangeId{subject.range.node, RangeId::Of::Scores} : subject.range;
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
    throw RangeFaultFound(range_fault(op, recipe_), op, op.mostly_clips());
}

void blame_ranges(const std::vector<OpError>& errors, const std::string& evidence, std::string_view option) {
  constexpr size_t kListed = 3;
  constexpr double kTellingShare = 0.9;
  constexpr double kWorthMending = 0.25;  // of an op's limit
  const auto clips = [](const OpError& op) { return op.mean_clipped > op.coarse; };
  std::vector<OpError> suspects(std::min(kListed, errors.size()));
  std::ranges::partial_sort_copy(errors, suspects, std::greater<>(), mean_loss, mean_loss);
  const OpError& worst = suspects.front();

  Fault fault{.kind = clips(worst) ? FaultKind::ClippedRange : FaultKind::CoarseRange,
              .evidence = evidence +
                          ".\nNo range is beyond its own limit, but their losses add up. The largest, in the mean row:",
              .remedy = "compile the checkpoint again with "};
  if (share_of_layer(errors, worst.layer) >= kTellingShare) {
    fault.layer = worst.layer;
    fault.op = worst.op;
  }
  for (const OpError& op : suspects)
    fault.evidence +=
        fmt::format("\n{:.1f}% {} at {}", 100 * mean_loss(op), clips(op) ? "clipped" : "rounded away", op.op);
  if (std::ranges::any_of(errors, [](const OpError& op) { return !op.narrow_weight.empty(); })) {
    fault.remedy += "--recipe w8a16.";
  } else {
    fault.remedy += "--method gptq, and with varied, ordinary --calibration text or none.";
    if (!option.empty())
      fault.remedy += fmt::format(" If that is what ran, the limit may be too tight: see {}.", option);
  }
  if (worst.range_loss() < kWorthMending) throw FaultFound(fault);
  throw RangeFaultFound(fault, worst, clips(worst));
}

}  // namespace hexlm
