#pragma once

#include "package/package.hpp"

namespace hexlm::deploy {

struct Options {
  BackendChoice backend = BackendChoice::Auto;
  fs::path runtime;
  fs::path qnn;
  std::string serial;
  std::string soc;
  std::string folder;  // on the device
  bool is_dry_run = false;
};

struct Outcome {
  std::string serial;
  std::string soc;
  BackendChoice backend = BackendChoice::Auto;
  std::string launcher;
  std::vector<std::string> steps;  // as commands for a shell
  std::vector<std::string> pushed;
  uint64_t pushed_bytes = 0;
  BackendChoice verified_backend = BackendChoice::Cpu;  // also where `auto` found no NPU to use
  std::string verdict;                                  // what `verify` said on the device
};

/// Refuses whatever it can before the first push. After a failure, the next call goes on from there.
Outcome to_device(const Package& package, const Options& options, Reporter& reporter);

}  // namespace hexlm::deploy
