#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <string>
#include <utility>

namespace hexlm {

enum class ErrorKind { Refused, Usage, Unverified, Cancelled };

/// Says what was found, where, and what was expected. The hint says what to do about it.
///
///     throw Error("{} has {} rows, but config.json implies {}", name, found, wanted).with_hint("...");
class Error : public std::runtime_error {
 public:
  template <class... Args>
  explicit Error(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}

  template <class... Args>
  Error with_hint(fmt::format_string<Args...> format, Args&&... args) const {
    Error error = *this;
    error.hint_ = fmt::format(format, std::forward<Args>(args)...);
    return error;
  }

  Error with_kind(ErrorKind kind) const {
    Error error = *this;
    error.kind_ = kind;
    return error;
  }

  /// The same error with `place` (a file, a layer) in front of it.
  Error within(std::string_view place) const {
    return Error("{}: {}", place, what()).with_hint("{}", hint_).with_kind(kind_);
  }

  const std::string& hint() const { return hint_; }
  ErrorKind kind() const { return kind_; }

 private:
  std::string hint_;
  ErrorKind kind_ = ErrorKind::Refused;
};

/// Runs the action, and puts `place` in front of any Error that it throws.
template <class Action>
auto within(std::string_view place, const Action& action) try {
  return action();
} catch (const Error& error) {
  throw error.within(place);
}

}  // namespace hexlm
