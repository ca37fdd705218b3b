#pragma once

#include <map>

#include "base/fault.hpp"
#include "base/matrix.hpp"
#include "npu/encoding.hpp"
#include "quant/recipe.hpp"

namespace hexlm {

/// One of a node's calibrated ranges.
struct RangeId {
  enum class Of { Output, Scores, Keys, Values };

  std::string node;
  Of of = Of::Output;
  int head = 0;  // of keys or values

  bool operator==(const RangeId&) const = default;
};

/// How far a tensor of the emulator is from what the model's own op makes of the same inputs, in three parts. Each is a
/// share of a row's length.
struct OpError {
  int layer = 0;
  std::string op;
  RangeId range;              // the one that clips most
  bool is_cached = false;     // keys or values on their way into the KV cache
  std::string narrow_weight;  // of its linear, if it has 8 bits
  bool of_adapters = false;   // its rows are zero where none is chosen

  double clipped = 0;   // what lies outside the range, in the worst row
  double coarse = 0;    // what rounding to steps loses, in the mean row
  double lowering = 0;  // what neither explains, in the worst row

  double mean_clipped = 0;
  int rows = 0;
  bool has_coarse_input = false;  // whose steps lose more than its own

  // No option relaxes them. docs/design/verification.md gives the noise that they lie above.
  static constexpr double kMostClipped = 0.45;
  static constexpr double kMostCoarse = 0.5;
  static constexpr double kMostLowering = 0.02;

  /// The larger part of the two that ranges cause, as a share of its limit.
  double range_loss() const { return std::max(clipped / kMostClipped, coarse / kMostCoarse); }
  bool mostly_clips() const { return clipped / kMostClipped >= coarse / kMostCoarse; }
};

/// A fault of ranges, with the op at which a remedy is most likely to help.
struct RangeFaultFound : FaultFound {
  RangeFaultFound(Fault fault, OpError worst, bool by_clipping)
      : FaultFound(std::move(fault)), op(std::move(worst)), clips(by_clipping) {}

  OpError op;
  bool clips;
};

/// The distance of two rows of `columns` values in this encoding, as a share of `signal`. Each side rounds a few times
/// on its way, so that much is left out.
double beyond_rounding(double distance, double signal, int columns, const Encoding& encoding);

/// What to divide each of a row's values by before it is compared: 1, unless they are floats. Then it is the value's
/// own step, or that of the row's median if that is larger, so that a huge channel counts no more than another.
std::vector<float> units_of(std::span<const float> row, const Encoding& encoding);

/// Gathers the errors of all ops over many launches.
class OpLedger {
 public:
  /// `errors` must outlive it. The recipe is only for remedies.
  OpLedger(std::vector<OpError>& errors, Recipe recipe) : errors_(errors), recipe_(std::move(recipe)) {}

  struct Comparison {
    const Matrix& expected;
    const Matrix& found;
    Encoding encoding;
    std::span<const char> is_clipped_within;  // optional: rows whose error is that of a range inside the op
    float inner_step = 0;                     // of a rounding inside the op, as large as it shows in the output
  };

  /// Adds to the entry that is named as `subject` is. Throws FaultFound once it passes a limit.
  void enter(const OpError& subject, std::string_view graph, const Comparison& comparison);

 private:
  std::vector<OpError>& errors_;
  std::map<std::string, size_t> places_;
  Recipe recipe_;
};

/// For ranges that each keep their limits, and together cause too much divergence. The fault lists those that lose
/// most, and has a place only if one layer has nearly all of the loss. `option` is the one that relaxes the gate, if
/// any does. Throws FaultFound.
[[noreturn]] void blame_ranges(const std::vector<OpError>& errors, const std::string& evidence,
                               std::string_view option = {});

inline constexpr const char* kOwnFaultRemedy =
    "this is a fault in hexlm: please report it with report.json. Another --attention or --chunk may avoid it, and the "
    "CPU is not affected.";

}  // namespace hexlm
