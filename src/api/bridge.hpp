#pragma once

#include <atomic>
#include <hexlm/hexlm.hpp>

#include "base/error.hpp"
#include "engine/engine.hpp"
#include "engine/sampler.hpp"

// Between the public types and the layers below.
namespace hexlm {

/// Each flavour of the library defines it: see src/library.
std::unique_ptr<Supplier> find_supplier(const std::string& path, const api::LoadOptions& options, Reporter& reporter);

/// With its other parts.
Package open_package(const std::string& path, const api::LoadOptions& options);

/// These throw if an option is out of its range.
LoadOptions load_options_of(const api::LoadOptions& options);
SamplingOptions sampling_of(const api::ReplyOptions& options);

api::Progress public_progress(const ProgressState& state);

/// Only within a handler.
api::Error caught_error();

/// The one place where exceptions become values.
template <class Work>
auto guarded(const Work& work) noexcept -> api::Result<decltype(work())> {
  try {
    return work();
  } catch (...) {
    return caught_error();
  }
}

/// And back, for our own callers.
template <class T>
T value_of(api::Result<T> result) {
  if (result) return std::move(*result);
  const auto& [kind, message, hint] = result.error();
  throw Error("{}", message).with_hint("{}", hint).with_kind(static_cast<ErrorKind>(static_cast<int>(kind) - 1));
}

class ListeningReporter final : public Reporter {
 public:
  explicit ListeningReporter(const api::Listener& listener, const std::atomic<bool>* stop = nullptr)
      : listener_(listener), stop_(stop) {}

  void note(std::string_view message) override;
  void show(const ProgressState& state) noexcept override;
  bool cancelled() const override;

 private:
  const api::Listener& listener_;
  const std::atomic<bool>* stop_;
  std::exception_ptr failure_;  // of `on_progress`, for the next check
};

}  // namespace hexlm
