#pragma once

#include <sys/types.h>

#include <functional>
#include <string>
#include <vector>

#include "base/files.hpp"
#include "base/progress.hpp"

namespace hexlm {

/// A fork of this process that answers requests, for code that may crash, hang or print.
/// The handler sees memory as it was at the fork. It must not use a ThreadPool from before, whose workers are not
/// there. The child ends with this object, or with this process.
class ChildProcess {
 public:
  using Packet = std::vector<std::string>;
  using Handler = std::function<Packet(Packet)>;

  static constexpr std::string_view kKilled = "was killed, probably for lack of memory";
  static constexpr std::string_view kStopped = "was ended from outside";

  /// `name` begins the errors.
  ChildProcess(std::string name, const Handler& handler);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  /// Throws the handler's error, or one that says how the child died and what it last printed. The child counts as hung
  /// once it has worked or stood still for `patience_seconds`. Time in which other programs have the cores does not
  /// count. A call that is cancelled leaves the child at work; the next one first waits for that to end.
  Packet call(const Packet& request, double patience_seconds, Progress& progress);

 private:
  Packet await_reply(Progress& progress);
  [[noreturn]] void fail(std::string_view what) const;
  double cpu_seconds() const;
  int reap();

  std::string name_;
  double patience_seconds_ = 0;  // of the last call
  Descriptor socket_;
  Descriptor output_;
  pid_t pid_ = -1;
  bool reply_is_due_ = false;
};

}  // namespace hexlm
