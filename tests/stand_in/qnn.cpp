// Plays a phone's libQnnHtp.so and libQnnSystem.so. It does itself what Qualcomm's x86-64 libraries cannot, passes the
// rest on to them, and writes a line for each call of interest.
//
//   STAND_IN_REAL     the folder of the real libraries
//   STAND_IN_LOG      the file for the lines
//   STAND_IN_SOC      the SoC's number
//   STAND_IN_VERSION  QNN's version
//   STAND_IN_HANG     a graph at which the compiler hangs
//   STAND_IN_FAULT    killed_in_load, ended_in_load, or one of those in faults.cpp
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <span>
#include <utility>
#include <vector>

#include "proxy.hpp"

namespace stand_in {
namespace {

uint32_t bytes_of(uint32_t type, const uint32_t* dims, uint32_t rank) {
  uint32_t bytes = type == 0x408 ? 1 : 2;
  for (const uint32_t side : std::span(dims, rank)) bytes *= side;
  return bytes;
}

Status build_id(const char** text) {
  static const std::string version = setting("VERSION");
  if (version.empty()) return htp.call(4, text);
  *text = version.c_str();
  return 0;
}

Status load_context(void* backend, void* device, Pointer* settings, void* blob, uint64_t size, void** context,
                    void* profile) {
  if (setting("FAULT") == "killed_in_load") std::raise(SIGKILL);
  if (setting("FAULT") == "ended_in_load") std::raise(SIGTERM);
  const Status status = htp.call(13, backend, device, nullptr, blob, size, context, profile);
  Pointer group = settings == nullptr || settings[0] == nullptr ? nullptr : at<Pointer>(settings[0], 8);
  if (group != nullptr && at<uint32_t>(group, 0) == 2) {
    log("load", *context, at<void*>(group, 8), at<uint64_t>(group, 16));
  } else {
    log("load", *context);
  }
  return status;
}

Status free_context(void* context, void* profile) {
  log("unload", context);
  return htp.call(14, context, profile);
}

Status create_graph(void* context, const char* name, void* settings, void** graph) {
  log("compile", name);
  while (setting("HANG") == name) ::pause();
  return htp.call(15, context, name, settings, graph);
}

Status execute(void* graph, Pointer inputs, uint32_t input_count, Pointer outputs, uint32_t output_count, void* profile,
               void* signal) {
  int unregistered = 0;
  const auto in_plain_memory = [&](Pointer tensors, uint32_t count) {
    std::vector<char> copies(tensors, tensors + count * kTensorBytes);
    for (Pointer tensor = copies.data(); tensor < copies.data() + copies.size(); tensor += kTensorBytes) {
      if (std::exchange(at<uint32_t>(tensor, 96), 0) != 1) {
        ++unregistered;
        continue;
      }
      const Mapping& mapping = *at<Mapping*>(tensor, 104);
      const uint32_t bytes = bytes_of(at<uint32_t>(tensor, 32), at<uint32_t*>(tensor, 88), at<uint32_t>(tensor, 80));
      if (bytes > mapping.tensor_bytes || mapping.offset + mapping.tensor_bytes > mapping.bytes) std::abort();
      at<Pointer>(tensor, 104) = mapping.data();
      at<uint32_t>(tensor, 112) = bytes;
    }
    return copies;
  };
  std::vector<char> in = in_plain_memory(inputs, input_count);
  std::vector<char> out = in_plain_memory(outputs, output_count);
  log("execute", unregistered, graph);
  return htp.call(21, graph, in.data(), input_count, out.data(), output_count, profile, signal);
}

Status register_memory(void* context, Pointer record, uint32_t count, Mapping** handle) {
  Pointer place = at<Pointer>(record, 32);
  if (count != 1 || at<uint32_t>(record, 28) != 2 || at<uint32_t>(place, 0) != 1) return 8000;
  const auto bytes = at<uint64_t>(place, 8);
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, at<int32_t>(place, 16), 0);
  if (start == MAP_FAILED) return 8003;
  *handle = new Mapping{static_cast<Pointer>(start), bytes, at<uint64_t>(place, 24),
                        bytes_of(at<uint32_t>(record, 24), at<uint32_t*>(record, 8), at<uint32_t>(record, 0))};
  log("register", context, at<int32_t>(place, 16), (*handle)->offset);
  return 0;
}

Status deregister_memory(Mapping** handles, uint32_t count) {
  for (const Mapping* mapping : std::span(handles, count)) {
    ::munmap(mapping->start, mapping->bytes);
    delete mapping;
    log("deregister");
  }
  return 0;
}

Status platform(void* /*log*/, void** info) {
  static std::array<uint64_t, 4> chip = {0, 8, std::stoul(setting("SOC"))};
  static std::array<void*, 5> device = {nullptr, nullptr, nullptr, nullptr, chip.data()};
  static std::array<uint64_t, 3> record = {1, 1, reinterpret_cast<uint64_t>(device.data())};
  *info = record.data();
  return 0;
}

Status free_platform(void* /*log*/, void* /*info*/) { return 0; }

Status create_power_id(uint32_t /*device*/, uint32_t /*core*/, uint32_t* id) {
  *id = 7;
  log("vote");
  return 0;
}

Status destroy_power_id(uint32_t id) {
  log("release", id);
  return 0;
}

Status set_power(uint32_t id, Pointer* settings) {
  for (; *settings != nullptr; ++settings) {
    const auto field = [&](size_t offset) { return at<uint32_t>(*settings, offset); };
    if (field(0) == 1) log("clocks", id, field(4), field(16), field(44), field(60));
    if (field(0) == 3) log("polling", field(4));
  }
  return 0;
}

Status infrastructure(void** table) {
  static std::array<void*, 5> functions = {nullptr, reinterpret_cast<void*>(create_power_id),
                                           reinterpret_cast<void*>(destroy_power_id),
                                           reinterpret_cast<void*>(set_power)};
  *table = functions.data();
  return 0;
}

/// Tiny graphs spill nothing, so each binary is said to need 4096 bytes more than the one before.
Status read_metadata(void* handle, void* blob, uint64_t size, Pointer* info) {
  static uint64_t bytes = 0;
  const Status status = metadata.call(2, handle, blob, size, info);
  if (status == 0) at<uint64_t>(at<Pointer>(at<Pointer>(*info, 104), 72), 8) = bytes += 4096;
  return status;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" Status QnnInterface_getProviders(void*** providers, uint32_t* count) {
  htp.load("libQnnHtp.so", "QnnInterface_getProviders");
  htp.replace(4, build_id);
  htp.replace(13, load_context);
  htp.replace(14, free_context);
  htp.replace(15, create_graph);
  htp.replace(21, execute);
  htp.replace(35, register_memory);
  htp.replace(36, deregister_memory);
  htp.replace(37, platform);
  htp.replace(38, free_platform);
  htp.replace(39, infrastructure);
  plant_in_htp();
  return htp.offer(providers, count);
}

extern "C" Status QnnSystemInterface_getProviders(void*** providers, uint32_t* count) {
  metadata.load("libQnnSystem.so", "QnnSystemInterface_getProviders");
  metadata.replace(2, read_metadata);
  plant_in_metadata();
  return metadata.offer(providers, count);
}
// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
