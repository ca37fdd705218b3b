#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"
#include "base/files.hpp"
#include "npu/qnn/abi.hpp"
#include "npu/soc.hpp"

namespace hexlm::qnn {

using Owned = std::unique_ptr<void, std::function<void(Handle)>>;

/// Loads a library for good: QNN does not survive being unloaded.
const SystemProvider& load_system(const fs::path& folder);

/// QNN has reconnected. The backend is still valid, but contexts, registered memory and votes are not.
struct DspRestarted : Error {
  explicit DspRestarted(const Error& error) : Error(error) {}
};

/// The DSP's memory or its address space is used up.
struct NoRoom : Error {
  explicit NoRoom(const Error& error) : Error(error) {}
};

/// Throws with the meaning of the status, and the errors that QNN has logged since the last check.
void check(Status status, const char* function);

/// What the compiler has logged of a graph's traffic with main memory, in bytes, since the last call.
struct Traffic {
  int64_t spilled = 0;
  int64_t read = 0;
};
Traffic take_logged_traffic();

/// Keeps settings alive in the form that QNN takes them.
class Settings {
 public:
  explicit Settings(std::vector<Setting> settings);
  Settings(const Settings&) = delete;
  Settings& operator=(const Settings&) = delete;

  SettingList list() const { return pointers_.data(); }

 private:
  std::vector<Setting> settings_;
  std::vector<SettingLink> links_;
  std::vector<const SettingLink*> pointers_;
};

struct Target {
  fs::path qnn_folder;
  const Soc& soc;
  double patience_seconds = 0;  // after which the compiler counts as hung on a graph; 0 to go by the graph's size
};

/// The HTP backend, set to one SoC.
class Backend {
 public:
  explicit Backend(Target target);

  template <class Function, class... Args>
  void call(const Function& function, Args... args) const {
    check(function(provider_, args...), function.name);
  }

  /// Takes charge of a handle. `extra` are the arguments of `release` after it.
  template <class Function, class... Args>
  Owned own(Handle handle, const Function& release, Args... extra) const {
    return {handle, [&provider = provider_, release, extra...](Handle owned) { release(provider, owned, extra...); }};
  }

  const Target& target() const { return target_; }
  const Provider& provider() const { return provider_; }
  Handle handle() const { return backend_.get(); }
  Handle device() const { return device_.get(); }

  /// Such as "v2.51.0.260929181845".
  std::string version() const;

 private:
  Target target_;
  const Provider& provider_;
  Owned log_;
  Owned backend_;
  Owned device_;
};

/// Throws, naming both, if the installed QNN is older than the one that compiled a binary.
void check_can_load(std::string_view installed, std::string_view compiled_with);

/// QNN's number for the SoC that this program runs on.
int detect_soc_id(const fs::path& folder);

/// Whether QNN is a compiler and a simulator here. Elsewhere it can only run finished binaries, on a real NPU.
#if defined(__x86_64__) && defined(__linux__) && !defined(__ANDROID__)
inline constexpr bool kHostCompiles = true;
#else
inline constexpr bool kHostCompiles = false;
#endif

/// Whether this machine has the driver through which QNN reaches a real NPU.
bool has_dsp_driver();

/// The folder with libQnnHtp.so and libQnnSystem.so. It is looked for in `given`, or else in HEXLM_QNN, or else beside
/// this program, where `make` puts it, and in QNN_SDK_ROOT. Each may be the folder itself, an unpacked wheel or an SDK.
fs::path locate(const fs::path& given = {});

/// Something that QNN's compiler logs when it fails, in plain words.
struct KnownLine {
  std::string_view text;
  std::string_view meaning;
  std::string_view remedy;  // empty if there is none but the usual
};

/// The most telling one that the log holds, or null.
const KnownLine* find_known_line(std::string_view log);

}  // namespace hexlm::qnn
