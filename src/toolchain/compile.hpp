#pragma once

#include "compiler/lower.hpp"
#include "compiler/phone_memory.hpp"
#include "toolchain/quantize.hpp"
#include "verify/report/report.hpp"

namespace hexlm {

struct CompileOptions {
  std::string soc;  // for `compile_each`, several with commas between them
  fs::path output;  // may be empty for a package, which then gains the build itself
  fs::path qnn_folder;
  QuantizeOptions quantize;
  LayoutOptions layout;
  TaskOptions task;
  std::string reference;  // the float model for the task; by default the source, or what that was made from
  double max_kl = Report::kDefaultMaxKl;
  double min_cosine = 0.98;     // of a tower's embeddings with the float tower's
  bool estimates = true;        // tries layouts and estimates cycles, which takes more compilations
  bool quick = false;           // verifies only the graphs of the shortest context
  bool works_around = true;     // applies the known remedies for a fault, and verifies again
  double patience_seconds = 0;  // see qnn::Target
};

/// What `compile` would build.
struct Forecast {
  Graph outline;  // the graph, maybe without data
  Plan plan;
  std::optional<Estimate> estimate;
  std::unique_ptr<Forecast> vision;  // of the tower, if there is one
  std::unique_ptr<Forecast> draft;   // of the draft model, likewise
  std::vector<Domain> domains;       // with both
};

/// From a model's config alone.
Forecast forecast(const Config& config, const CompileOptions& options, Reporter& reporter = Reporter::silent());

/// With `estimates`, Qualcomm's compiler is asked too. Nothing is verified or written.
Forecast forecast(const Package& package, const CompileOptions& options, int threads, Reporter& reporter);

/// The main job: quantizes unless the source is a package, compiles, and verifies. Only a verified build is written.
/// For one that is not, the report says why, and is left beside the package.
Report compile(Source& source, CompileOptions options, ThreadPool& pool, Reporter& reporter);

/// The same for each SoC in turn, on weights that are quantized once. A build that fails verification does not stop the
/// others.
std::vector<Report> compile_each(Source& source, const CompileOptions& options, ThreadPool& pool, Reporter& reporter);

/// Throws the first fault that a report has.
void require_verified(const std::vector<Report>& reports, const fs::path& package);

/// One report as it is, and several as "builds".
Json reports_json(const std::vector<Report>& reports);

std::unique_ptr<Model> make_emulator_model(const Graph& graph, const LayoutOptions& options, ThreadPool& pool);

}  // namespace hexlm
