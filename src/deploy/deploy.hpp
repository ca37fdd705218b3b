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
  fs::path report;  // if given, the model is timed too, and this file is written even if a step fails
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

/// The package's own, without the files that only a PC has a use for.
Manifest deployed_manifest(const Package& package);

/// By part.
std::map<std::string, uint64_t> part_sizes(const Package& package);

/// A folder for each part. The destination must be absent, empty, or what an earlier call wrote, of which only the
/// listed files are replaced.
void write_parts(const Package& package, const fs::path& destination, Reporter& reporter);

}  // namespace hexlm::deploy
