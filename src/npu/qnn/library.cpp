#include "npu/qnn/library.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <charconv>
#include <cstdio>
#include <mutex>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm::qnn {
namespace {

constexpr uint32_t kLogErrors = 1;
constexpr uint32_t kLogInfo = 3;  // the level of the traffic summary

constexpr Status kOutOfMemory = 1002;
constexpr Status kRestarted = 1007;
constexpr Status kNotMapped = 8003;

bool echoes_log() {
  static const bool echoes = environment("HEXLM_QNN_LOG").has_value();
  return echoes;
}

// QNN's log callback has no argument for the caller's own data.
struct Log {
  std::mutex mutex;
  std::vector<std::string> errors;
  Traffic traffic;
};

Log& the_log() {
  static Log log;
  return log;
}

void read_figure(std::string_view line, std::string_view key, int64_t& figure) {
  if (line.starts_with(key)) std::from_chars(line.data() + key.size(), line.data() + line.size(), figure);
}

void on_log(const char* format, uint32_t level, uint64_t /*time*/, va_list arguments) {
  constexpr size_t kMostErrors = 6;  // the first ones name the cause
  std::array<char, 1024> text{};
  std::vsnprintf(text.data(), text.size(), format, arguments);
  std::string_view line = text.data();
  line = line.substr(0, line.find_last_not_of(" \n") + 1);
  if (echoes_log()) fmt::print(stderr, "qnn {}: {}\n", level, line);

  Log& log = the_log();
  const std::lock_guard lock(log.mutex);
  read_figure(line, "spill_bytes=", log.traffic.spilled);
  read_figure(line, "read_total_bytes=", log.traffic.read);
  if (level == kLogErrors && log.errors.size() < kMostErrors && std::ranges::count(log.errors, line) == 0)
    log.errors.emplace_back(line);
}

std::string_view meaning_of(Status code) {
  switch (code) {
    case 1000: return "a feature is not supported";
    case kOutOfMemory: return "the graph cannot be compiled, or memory ran out";
    case kRestarted: return "the DSP has restarted";
    case 1011: return "the link to the DSP is lost, and only a new process can open another";
    case 1008: return "QNN's libraries are of different versions";
    case 1009: return "one of QNN's libraries did not load";
    case 3110: return "the op is not valid";
    case 1006: return "this is not a Snapdragon with an NPU";
    case 4000: return "the backend could not start, as happens without an NPU or without memory";
    case 5004: return "the binary is from a newer QNN";
    case 5005:
    case 5008: return "the binary does not fit this device";
    case 6003: return "there is no such graph";
    case kNotMapped: return "the memory could not be mapped to the DSP";
    case 14001: return "the SoC is unknown to this QNN, or the DSP did not find its skel on ADSP_LIBRARY_PATH";
    case 30001:
    case 30010: return "this is not a whole context binary";
    default: return "no more is known";
  }
}

template <class Table>
const Table& load_provider(const fs::path& path, const char* symbol, Version Table::*version, uint32_t major) {
  void* library = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  void* entry = library == nullptr ? nullptr : ::dlsym(library, symbol);
  if (entry == nullptr) {
    throw Error("cannot load {}: {}", path.string(), ::dlerror())
        .with_hint("it must be for this machine, and keep the folders that came beside it.");
  }
  const Table* const* providers = nullptr;
  uint32_t count = 0;
  check(reinterpret_cast<Status (*)(const Table* const**, uint32_t*)>(entry)(&providers, &count), symbol);
  for (const Table* provider : std::span(providers, count)) {
    if ((provider->*version)[0] == major) return *provider;
  }
  throw Error("{} does not offer version {} of QNN's interface", path.string(), major);
}

const Provider& load_htp(const fs::path& folder) {
  return load_provider(folder / "libQnnHtp.so", "QnnInterface_getProviders", &Provider::core_version, 2);
}

}  // namespace

const SystemProvider& load_system(const fs::path& folder) {
  return load_provider(folder / "libQnnSystem.so", "QnnSystemInterface_getProviders", &SystemProvider::version, 1);
}

void check(Status status, const char* function) {
  Log& log = the_log();
  const std::lock_guard lock(log.mutex);
  // Calls that succeed log errors too.
  const std::vector<std::string> errors = std::exchange(log.errors, {});
  if (status == 0) return;
  const Status code = status & 0xFFFF;
  const Error error("QNN's {} failed with {}: {}{}{}", function, code, meaning_of(code), errors.empty() ? "" : "\n  ",
                    join(errors, "\n  "));
  if (code == kRestarted) throw DspRestarted(error);
  if (code == kOutOfMemory || code == kNotMapped) throw NoRoom(error);
  throw Error(error);
}

Traffic take_logged_traffic() {
  const std::lock_guard lock(the_log().mutex);
  return std::exchange(the_log().traffic, {});
}

Settings::Settings(std::vector<Setting> settings) : settings_(std::move(settings)) {
  for (const Setting& setting : settings_) links_.push_back({.setting = &setting});
  for (const SettingLink& link : links_) pointers_.push_back(&link);
  pointers_.push_back(nullptr);
}

Backend::Backend(Target target) : target_(std::move(target)), provider_(load_htp(target_.qnn_folder)) {
  Handle handle = nullptr;
  call(kLogCreate, on_log, has_dsp_driver() && !echoes_log() ? kLogErrors : kLogInfo, &handle);
  log_ = own(handle, kLogFree);
  call(kBackendCreate, log_.get(), nullptr, &handle);
  backend_ = own(handle, kBackendFree);
  // Releases differ in where they read the SoC, so it stands in both places.
  const auto id = static_cast<uint32_t>(target_.soc.id);
  const Settings settings({{.option = 0, .at_4 = id, .at_8 = id}});
  call(kDeviceCreate, log_.get(), settings.list(), &handle);
  device_ = own(handle, kDeviceFree);
}

std::string Backend::version() const {
  const char* text = nullptr;
  call(kBackendBuildId, &text);
  return text;
}

void check_can_load(std::string_view installed, std::string_view compiled_with) {
  const auto release_of = [](std::string_view text) {
    Version release = {};
    const char* next = text.data() + (text.starts_with('v') ? 1 : 0);
    const char* end = text.data() + text.size();
    for (uint32_t& part : release) next = std::min(std::from_chars(next, end, part).ptr, end - 1) + 1;
    return release;
  };
  if (installed.empty() || compiled_with.empty() || release_of(installed) >= release_of(compiled_with)) return;
  throw Error("the build was compiled with QNN {}, but the one installed is {}, which is older and cannot load it",
              compiled_with, installed)
      .with_hint("install that release or a later one, or compile again with --qnn naming this one's SDK.");
}

int detect_soc_id(const fs::path& folder) {
  const Provider& provider = load_htp(folder);
  const PlatformInfo* platform = nullptr;
  check(kPlatformInfo(provider, nullptr, &platform), kPlatformInfo.name);
  const bool has_chip = platform->device_count > 0 && platform->devices[0].chip != nullptr;
  const int id = has_chip ? static_cast<int>(platform->devices[0].chip->soc) : 0;
  kPlatformInfoFree(provider, nullptr, platform);
  return id;
}

}  // namespace hexlm::qnn
