// The flavour for PCs, which loads any kind of model, and quantizes and compiles.
#include "library/tools.hpp"

#include "api/c_support.hpp"
#include "api/options_json.hpp"
#include "toolchain/compile.hpp"

namespace hexlm {
namespace {

/// What quantizing and compiling share.
struct ToolJob {
  ToolJob(const char* model, OptionReader& read) : source{required(model, "model")} {
    std::string output;
    std::string method;
    std::string recipe;
    std::vector<std::string> calibration;
    read("base", source.base)("config", source.config)("tokenizer", source.tokenizer)("like", source.like);
    read("output", output)("threads", threads)("method", method)("calibration", calibration).document("recipe", recipe);
    read("calibration_tokens", options.quantize.calibration_tokens)("draft_model", options.quantize.draft_model);
    read("allow_incoherent", options.quantize.allow_incoherent)("user_tokens", source.user_tokens);
    read("adapters", options.quantize.adapters);
    load_options_of({.threads = threads});
    options.output = output;
    if (!recipe.empty()) options.quantize.recipe = recipe;
    options.quantize.method = kMethods.unless_empty(method);
    options.quantize.calibrate_on(calibration);
  }

  SourceOptions source;
  CompileOptions options;
  int threads = 0;
};

void read_compile_options(OptionReader& read, CompileOptions& options) {
  LayoutOptions& layout = options.layout;
  std::string qnn_folder;
  std::string attention;
  std::string check;
  read("soc", options.soc)("qnn_folder", qnn_folder)("max_kl", options.max_kl)("min_cosine", options.min_cosine);
  read("estimate", options.estimates)("quick", options.quick)("compiler_patience", options.patience_seconds);
  read("check", check)("check_tokens", options.task.max_tokens)("max_changed", options.task.max_changed);
  read("reference", options.reference)("thinking", options.task.thinking)("max_image_tokens",
                                                                          options.task.max_image_tokens);
  read("context", layout.context)("chunk", layout.chunk)("draft", layout.draft);
  read("shorter_contexts", layout.shorter_contexts);
  read("attention", attention)("patches", layout.patches)("weight_sharing", layout.share_weights);
  read("shard_bytes", layout.shard_bytes)("compiler_memory", layout.compiler_bytes).finish();
  options.qnn_folder = qnn_folder;
  options.task.file = check;
  layout.attention = kAttentionForms.unless_empty(attention);
}

}  // namespace

SourceOptions source_options_of(const std::string& model, const api::LoadOptions& options) {
  return {model, options.base, options.config, options.tokenizer, options.like, options.user_tokens};
}

OpenOptions open_options_of(const api::LoadOptions& options) {
  return {kWeightsChoices.unless_empty(options.weights), load_options_of(options)};
}

std::unique_ptr<Supplier> find_supplier(const std::string& path, const api::LoadOptions& options, Reporter& reporter) {
  if (!options.parts.empty()) return supply_package(open_package(path, options));
  return supply_source(source_options_of(path, options), open_options_of(options).weights, reporter);
}

}  // namespace hexlm

hexlm_error* hexlm_quantize(const char* model, const char* options, const hexlm_listener* listener, char** json) {
  using namespace hexlm;
  return c_call(json, [&] {
    OptionReader read(options);
    const ToolJob job(model, read);
    read.finish();
    if (job.options.output.empty()) throw Error("the option \"output\" is required").with_kind(ErrorKind::Usage);
    const api::Listener own = listener_for(listener);
    ListeningReporter reporter(own);
    Source source(job.source, reporter);
    ThreadPool pool(job.threads);
    return owned_json(write_package(source, job.options.quantize, job.options.output, pool, reporter));
  });
}

hexlm_error* hexlm_compile(const char* model, const char* options, const hexlm_listener* listener, char** json) {
  using namespace hexlm;
  return c_call(json, [&] {
    OptionReader read(options);
    ToolJob job(model, read);
    read_compile_options(read, job.options);
    const api::Listener own = listener_for(listener);
    ListeningReporter reporter(own);
    Source source(job.source, reporter);
    ThreadPool pool(job.threads);
    const std::vector<Report> reports = compile_each(source, job.options, pool, reporter);
    require_verified(reports, job.options.output.empty() ? fs::path(model) : job.options.output);
    return owned_json(reports_json(reports));
  });
}
