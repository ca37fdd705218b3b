#pragma once

#include <vector>

#include "base/files.hpp"
#include "base/progress.hpp"

namespace hexlm::deploy {

struct ShellResult {
  int status = 0;
  std::string text;  // of both streams
};

/// One device, through the program in ADB, or else the `adb` on the PATH. No shell on this side sees an argument.
class Adb {
 public:
  /// Without a serial, ANDROID_SERIAL or the only device. Throws unless that is ready.
  Adb(std::string serial, Reporter& reporter);

  const std::string& serial() const { return serial_; }
  /// Throws only if the script never came to its end.
  ShellResult shell(const std::string& script) const;
  /// Throws unless it succeeds.
  std::string run(const std::string& script) const;
  void push(const fs::path& file, const std::string& place) const;

 private:
  std::string serial_;
  Reporter& reporter_;
};

std::vector<std::string> lines_of(std::string_view text);

}  // namespace hexlm::deploy
