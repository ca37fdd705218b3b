#pragma once

#include "compiler/lower.hpp"
#include "toolchain/quantize.hpp"
#include "verify/report.hpp"

namespace hexlm {

struct CompileOptions {
  std::string soc;
  fs::path output;  // may be empty for a package, which then gains the build itself
  fs::path qnn_folder;
  QuantizeOptions quantize;
  LowerOptions lower;
  double max_kl = 0.35;
  bool share_weights = true;
  bool estimate_cycles = true;  // takes a second compilation
};

/// The main job: quantizes unless the source is a package, compiles, and verifies. Only a verified build is written.
/// For one that is not, the report says why, and is left in `failure_folder`.
Report compile(Source& source, const CompileOptions& options, ThreadPool& pool, Reporter& reporter);

/// Beside the package, and not in it.
fs::path failure_folder(const fs::path& package, std::string_view soc);

std::unique_ptr<Model> make_emulator_model(const Graph& graph, const Lowered& lowered, ThreadPool& pool);

}  // namespace hexlm
