#include "api/bridge.hpp"

namespace hexlm {

Package open_package(const std::string& path, const api::LoadOptions& options) {
  const Cache cache(load_options_of(options).cache_folder);
  if (options.parts.empty()) return Package(path).with_cache(cache);
  std::vector<fs::path> folders = {path};
  folders.insert(folders.end(), options.parts.begin(), options.parts.end());
  return Package(folders).with_cache(cache);
}

LoadOptions load_options_of(const api::LoadOptions& options) {
  constexpr int kMostThreads = 1024;
  if (options.threads < 0 || options.threads > kMostThreads || options.chunk < 0 || options.context < 0 ||
      (options.kv_bits != 0 && options.kv_bits != 8 && options.kv_bits != 16))
    throw Error("threads must be from 0 to {}, chunk and context from 0, and kv_bits 0, 8 or 16", kMostThreads)
        .with_kind(ErrorKind::Usage);
  LoadOptions own{.backend = kBackends.named(options.backend),
                  .soc = options.soc,
                  .qnn_folder = options.qnn_folder,
                  .cpu = {.chunk = options.chunk, .kv_bits = options.kv_bits, .shortlists = !options.full_head},
                  .user_tokens = options.user_tokens,
                  .context = options.context};
  if (!options.cache_folder.empty()) own.cache_folder = options.cache_folder;
  return own;
}

SamplingOptions sampling_of(const api::ReplyOptions& options) {
  SamplingOptions sampling = {options.temperature,
                              options.top_k,
                              options.top_p,
                              options.min_p,
                              options.repetition_penalty,
                              options.seed,
                              options.frequency_penalty,
                              options.presence_penalty,
                              options.logit_bias};
  check_sampling(sampling);
  return sampling;
}

api::Progress public_progress(const ProgressState& state) {
  return {state.label,
          state.done,
          state.total,
          state.resumed,
          state.unit == ProgressUnit::Bytes,
          state.elapsed.seconds(),
          state.ended,
          state.job ? std::optional(state.job->done) : std::nullopt,
          state.job ? state.job->seconds_left() : std::nullopt};
}

api::Error caught_error() {
  try {
    throw;
  } catch (const Error& error) {
    return {static_cast<api::Error::Kind>(static_cast<int>(error.kind()) + 1), error.what(), error.hint()};
  } catch (const std::bad_alloc&) {
    return {.message = "out of memory", .hint = "a smaller context needs less."};
  } catch (const std::exception& error) {
    return {.message = error.what()};
  } catch (...) {
    return {.message = "a listener has thrown something that is no std::exception"};
  }
}

void ListeningReporter::note(std::string_view message) {
  if (listener_.on_note) listener_.on_note(message);
}

void ListeningReporter::show(const ProgressState& state) noexcept {
  try {
    if (listener_.on_progress) listener_.on_progress(public_progress(state));
  } catch (...) {
    failure_ = std::current_exception();
  }
}

bool ListeningReporter::cancelled() const {
  if (failure_) std::rethrow_exception(failure_);
  return (stop_ != nullptr && *stop_) || (listener_.should_stop && listener_.should_stop());
}

}  // namespace hexlm
