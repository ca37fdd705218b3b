// Plays a phone's libQnnHtp.so and libQnnSystem.so. It does itself what Qualcomm's x86-64 libraries cannot, passes the
// rest on to them, and writes a line for each call of interest.
//
//   STAND_IN_REAL     the folder of the real libraries
//   STAND_IN_LOG      the file for the lines
//   STAND_IN_SOC      the SoC's number
//   STAND_IN_VERSION  QNN's version
//   STAND_IN_HANG     a graph at which the compiler hangs
//   STAND_IN_FAULT    one of those in dsp.cpp or faults.cpp
#include <unistd.h>

#include "proxy.hpp"

namespace stand_in {
namespace {

Status build_id(const char** text) {
  static const std::string version = setting("VERSION");
  if (version.empty()) return htp.call(4, text);
  *text = version.c_str();
  return 0;
}

Status create_log(void* callback, uint32_t level, void** handle) {
  log("log_level", level);
  return htp.call(25, callback, level, handle);
}

Status create_graph(void* context, const char* name, void* settings, void** graph) {
  log("compile", name);
  while (setting("HANG") == name) ::pause();
  return htp.call(15, context, name, settings, graph);
}

Status platform(void* /*log*/, void** info) {
  static std::array<uint64_t, 4> chip = {0, 8, std::stoul(setting("SOC"))};
  static std::array<void*, 5> device = {nullptr, nullptr, nullptr, nullptr, chip.data()};
  static std::array<uint64_t, 3> record = {1, 1, reinterpret_cast<uint64_t>(device.data())};
  *info = record.data();
  return 0;
}

Status free_platform(void* /*log*/, void* /*info*/) { return 0; }

/// Tiny graphs spill nothing, so each binary is said to need 4096 bytes more than the one before.
Status read_metadata(void* handle, void* blob, uint64_t size, Pointer* info) {
  *info = describe_hollow(blob, size);
  if (*info != nullptr) return 0;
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
  htp.replace(15, create_graph);
  htp.replace(25, create_log);
  htp.replace(37, platform);
  htp.replace(38, free_platform);
  attach_dsp();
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
