#pragma once

#include <map>

#include "base/fault.hpp"
#include "base/matrix.hpp"
#include "npu/encoding.hpp"

namespace hexlm {

/// How far a tensor of the emulator is from what the model's own op makes of the same inputs, in three parts. Each is a
/// share of a row's length.
struct OpError {
  int layer = 0;
  std::string op;
  bool is_cached = false;     // keys or values on their way into the KV cache
  std::string narrow_weight;  // of its linear, if it has 8 bits

  double clipped = 0;   // what lies outside the range, in the worst row
  double coarse = 0;    // what rounding to steps loses, in the mean row
  double lowering = 0;  // what neither explains, in the worst row
  int rows = 0;

  // What the loss comes from, if not from its own range.
  bool clips_scores = false;     // attention's
  bool has_coarse_sums = false;  // a convolution's, whose step goes with that of its input

  // No option relaxes them. docs/verification.md gives the noise that they lie above.
  static constexpr double kMostClipped = 0.45;
  static constexpr double kMostCoarse = 0.5;
  static constexpr double kMostLowering = 0.02;

  /// The larger part of the two that ranges cause, as a share of its limit.
  double range_loss() const { return std::max(clipped / kMostClipped, coarse / kMostCoarse); }
  bool mostly_clips() const { return clipped / kMostClipped >= coarse / kMostCoarse; }
};

/// A fault that lies in one op's range.
struct RangeFaultFound : FaultFound {
  RangeFaultFound(Fault fault, OpError worst) : FaultFound(std::move(fault)), op(std::move(worst)) {}

  OpError op;
};

/// The distance of two rows of `columns` values in this encoding, as a share of `signal`. Each side rounds a few times
/// on its way, so that much is left out.
double beyond_rounding(double distance, double signal, int columns, const Encoding& encoding);

/// Gathers the errors of all ops over many launches.
class OpLedger {
 public:
  /// `errors` must outlive it. The recipe is only for remedies.
  OpLedger(std::vector<OpError>& errors, std::string recipe) : errors_(errors), recipe_(std::move(recipe)) {}

  struct Comparison {
    const Matrix& expected;
    const Matrix& found;
    Encoding encoding;
    std::span<const char> is_clipped_within;  // optional: rows whose error is that of a range inside the op
    float sum_step = 0;                       // of a convolution
  };

  /// Adds to the entry that is named as `subject` is. Throws FaultFound once it passes a limit.
  void enter(const OpError& subject, std::string_view graph, const Comparison& comparison);

 private:
  std::vector<OpError>& errors_;
  std::map<std::string, size_t> places_;
  std::string recipe_;
};

/// For ranges that each keep their limits, and together cause too much divergence. Throws FaultFound.
[[noreturn]] void blame_ranges(const std::vector<OpError>& errors, const std::string& recipe,
                               const std::string& evidence);

inline constexpr const char* kOwnFaultRemedy =
    "this is a fault in hexlm: please report it with report.json. Another --attention or --chunk may avoid it, and the "
    "CPU is not affected.";

}  // namespace hexlm
