#pragma once

#include <optional>

#include "base/json.hpp"
#include "package/recording.hpp"
#include "verify/estimate.hpp"
#include "verify/layer_check.hpp"

namespace hexlm {

struct BinaryRecord {
  std::string file;
  uint64_t bytes = 0;
  std::string hash;
  bool executed = false;  // loaded from the file and run, which a PC can do only without weight sharing
};

/// What `compile` found out about one build.
struct Report {
  std::string model;
  std::string soc;
  std::string qnn_version;
  int context = 0;
  int chunk = 0;
  bool incoherent = false;

  double max_kl = 0;
  std::optional<Agreement> with_float;  // of the emulator; absent if there never was a float model
  std::optional<double> kl_from_cpu;    // of the emulator, on the same weights: the worse of prefill and decode
  std::vector<LayerError> layers;       // the simulator against the emulator
  std::vector<BinaryRecord> binaries;
  Estimate estimate;

  std::string failure;  // empty if the build is verified

  bool verified() const { return failure.empty() && !layers.empty(); }
  double worst_layer_error() const;

  /// Static ranges may cost only a small part of what quantization may cost in all.
  double max_kl_from_cpu() const { return max_kl / 4; }
};

Json report_json(const Report& report);

/// Writes report.json and report.html.
void write_report(const Report& report, const fs::path& folder);

/// Removes those two, and the folder if nothing else is in it.
void remove_report(const fs::path& folder);

}  // namespace hexlm
