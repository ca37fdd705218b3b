#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

// Records are read by their offsets, and not through npu/qnn/abi.hpp, so that a wrong declaration there shows.
namespace stand_in {

using Status = uint64_t;
using Pointer = char*;

inline constexpr size_t kTensorBytes = 144;

template <class T>
T& at(void* record, size_t offset) {
  return *reinterpret_cast<T*>(static_cast<char*>(record) + offset);
}

inline std::string setting(const char* name) {
  const char* value = std::getenv((std::string("STAND_IN_") + name).c_str());
  return value == nullptr ? "" : value;
}

template <class... Words>
void log(const Words&... words) {
  std::ofstream file(setting("LOG"), std::ios::app);
  ((file << words << ' '), ...) << '\n';
}

/// A provider with some slots replaced.
template <size_t kTable, size_t kSlots>
struct Provider {
  void load(const char* library, const char* entry) {
    void* handle = ::dlopen((setting("REAL") + "/" + library).c_str(), RTLD_NOW | RTLD_LOCAL);
    Pointer* providers = nullptr;
    uint32_t count = 0;
    reinterpret_cast<Status (*)(Pointer**, uint32_t*)>(::dlsym(handle, entry))(&providers, &count);
    real = providers[0];
    std::memcpy(own.data(), real, sizeof(own));
  }

  template <class Function>
  void replace(size_t slot, Function* function) {
    at<Function*>(own.data(), kTable + 8 * slot) = function;
  }

  template <class... Args>
  Status call(size_t slot, Args... args) const {
    return at<Status (*)(Args...)>(real, kTable + 8 * slot)(args...);
  }

  /// Replaces a slot, and keeps what it held.
  template <class Function>
  void wrap(size_t slot, Function* function, Function*& inner) {
    inner = at<Function*>(own.data(), kTable + 8 * slot);
    replace(slot, function);
  }

  Status offer(void*** providers, uint32_t* count) {
    offered = own.data();
    *providers = &offered;
    *count = 1;
    return 0;
  }

  Pointer real = nullptr;
  std::array<uint64_t, kTable / 8 + kSlots> own = {};
  void* offered = nullptr;
};

inline Provider<40, 49> htp;
inline Provider<32, 4> metadata;

/// What a handle of registered memory points at.
struct Mapping {
  Pointer start;
  uint64_t bytes;
  uint64_t offset;
  uint32_t tensor_bytes;

  Pointer data() const { return start + offset; }
};

/// Replaces more of the slots of `htp`, or of `metadata`, if a fault is asked for: see faults.cpp.
void plant_in_htp();
void plant_in_metadata();

}  // namespace stand_in
