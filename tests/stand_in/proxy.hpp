#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <span>
#include <string>

// Records are read by their offsets, and not through npu/qnn/abi.hpp, so that a wrong declaration there shows.
namespace stand_in {

using Status = uint64_t;
using Pointer = char*;

inline constexpr size_t kTensorBytes = 144;
inline constexpr size_t kGraphBytes = 88;

template <class T>
T& at(void* record, size_t offset) {
  return *reinterpret_cast<T*>(static_cast<char*>(record) + offset);
}

inline std::string setting(const char* name) {
  const char* value = std::getenv((std::string("STAND_IN_") + name).c_str());
  return value == nullptr ? "" : value;
}

inline bool lists(const std::string& with_commas, const std::string& item) {
  return ("," + with_commas + ",").find("," + item + ",") != std::string::npos;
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

inline uint32_t bytes_of(uint32_t type, const uint32_t* dims, uint32_t rank) {
  uint32_t bytes = type == 0x408 ? 1 : 2;
  for (const uint32_t side : std::span(dims, rank)) bytes *= side;
  return bytes;
}

inline uint32_t bytes_of(Pointer tensor) {
  return bytes_of(at<uint32_t>(tensor, 32), at<uint32_t*>(tensor, 88), at<uint32_t>(tensor, 80));
}

/// What a handle of registered memory points at.
struct Mapping {
  Pointer start;
  uint64_t bytes;
  uint64_t offset;
  uint32_t tensor_bytes;
  void* context;
  int descriptor;

  Pointer data() const { return start + offset; }
};

/// What a hollow binary says of itself, or null for a real one: see hollow.cpp.
Pointer describe_hollow(const void* blob, uint64_t size);

/// Replaces the slots of `htp` that reach the DSP: see dsp.cpp.
void attach_dsp();

/// Replaces more of the slots of `htp`, or of `metadata`, if a fault is asked for: see faults.cpp.
void plant_in_htp();
void plant_in_metadata();

}  // namespace stand_in
