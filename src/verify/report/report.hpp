#pragma once

#include <optional>

#include "base/json.hpp"
#include "verify/gates/layer_check.hpp"
#include "verify/gates/op_errors.hpp"
#include "verify/gates/task.hpp"
#include "verify/gates/weight_check.hpp"
#include "verify/report/estimate.hpp"

namespace hexlm {

struct BinaryRecord {
  std::string file;
  uint64_t bytes = 0;
  std::string hash;
  bool executed = false;  // loaded from the file and run, which a PC can do only without weight sharing
};

struct SampleAnswer {
  std::string prompt;
  std::string in_float;  // empty if there never was a float model
  std::string emulated;
};

/// How far the emulator is with one adapter.
struct AdapterAgreement {
  std::string name;
  double kl = -1;  // from the float model; negative if there never was one
  double kl_from_cpu = 0;
};

/// Something of which the NPU takes only so much.
struct Size {
  std::string what;
  int64_t amount = 0;
  int64_t limit = 0;
  bool in_bytes = true;
};

/// What `compile` found out about one build. A fault ends it, so what comes after that is missing.
struct Report {
  std::string model;
  std::string soc;
  std::string qnn_version;
  int model_layers = 0;
  int context = 0;
  int chunk = 0;
  bool incoherent = false;
  bool has_experts = false;

  // The chain, link by link.
  std::vector<WeightError> weights;
  std::vector<OpError> ops;
  std::vector<LayerError> layers;

  double max_kl = 0;
  std::optional<Agreement> with_float;  // of the emulator; absent if there never was a float model
  std::optional<double> kl_from_cpu;    // of the emulator, on the same weights
  // A tower and an embedder have these in their place, of their embeddings.
  double min_cosine = 0;
  std::optional<double> cosine;
  std::optional<double> cosine_with_cpu;
  std::vector<AdapterAgreement> adapters;
  std::vector<SampleAnswer> answers;
  std::optional<TaskResult> task;

  std::vector<BinaryRecord> binaries;
  std::vector<Size> sizes;
  Estimate estimate;

  std::vector<std::string> workarounds;
  std::vector<std::string> left_out;  // checks that were not made
  std::optional<Fault> fault;
  std::shared_ptr<Report> vision;  // of the tower, if there is one. Its faults are the whole build's.
  std::shared_ptr<Report> draft;   // of the draft model, likewise

  bool verified() const { return !fault && !layers.empty(); }
  double worst_layer_error() const;

  /// What the static ranges may cost: a quarter of `max_kl`, but a higher one than the default does not widen it.
  /// With experts only the median row is held to that: any rounding sends a few rows whose router nearly ties to
  /// another expert.
  static constexpr double kDefaultMaxKl = 0.35;
  double max_median_kl_from_cpu() const { return std::min(max_kl, kDefaultMaxKl) / 4; }
  double max_kl_from_cpu() const { return (has_experts ? 4 : 1) * max_median_kl_from_cpu(); }
};

Json report_json(const Report& report);

/// One page that needs no other file, no script and no network.
std::string report_html(const Report& report);

/// Writes report.json and report.html.
void write_report(const Report& report, const fs::path& folder);

/// Removes those two, and the folder if nothing else is in it.
void remove_report(const fs::path& folder);

/// What a build takes of each thing that the NPU limits.
std::vector<Size> sizes_of(const Lowered& lowered, const Plan& plan, const std::vector<BinaryRecord>& binaries);

}  // namespace hexlm
