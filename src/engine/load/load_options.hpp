#pragma once

#include "base/cache.hpp"
#include "cpu/cpu.hpp"
#include "engine/load/load_record.hpp"
#include "npu/runner.hpp"

namespace hexlm {

struct LoadOptions {
  BackendChoice backend = BackendChoice::Auto;
  std::string soc;      // whose build to use on a PC; by default the first
  fs::path qnn_folder;  // by default, as qnn::locate finds it
  fs::path cache_folder =
      Cache::default_folder();  // for which files were hashed, and what came of loading onto the NPU
  CpuOptions cpu;
  NpuProfile* npu_profile = nullptr;     // optional; must outlive the model
  std::vector<std::string> user_tokens;  // beside those that the model lists

  bool needs_qnn() const { return backend == BackendChoice::Npu || backend == BackendChoice::Hybrid; }
};

}  // namespace hexlm
