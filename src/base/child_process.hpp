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

  /// `name` begins the errors. A call that takes more than `patience_seconds` counts as a hang.
  ChildProcess(std::string name, double patience_seconds, const Handler& handler);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess();

  /// Throws the handler's error, or one that says how the child died and what it last printed.
  /// A call that is cancelled leaves the child at work; the next one first waits for that to end.
  Packet call(const Packet& request, Progress& progress);

 private:
  Packet await_reply(Progress& progress);
  [[noreturn]] void fail(std::string_view what) const;
  int reap();

  std::string name_;
  double patience_seconds_;
  Descriptor socket_;
  Descriptor output_;
  pid_t pid_ = -1;
  bool reply_is_due_ = false;
};

}  // namespace hexlm
