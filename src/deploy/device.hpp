#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "deploy/adb.hpp"
#include "npu/soc.hpp"

namespace hexlm::deploy {

/// What a program or a library runs on.
enum class Platform { Android, Linux, Dsp, Other };

/// "Android on AArch64" and so on.
std::string_view name_of(Platform platform);

struct Elf {
  Platform platform = Platform::Other;
  std::vector<std::string> needed;  // these two only for AArch64
  uint64_t alignment = 0;           // the least of its segments
};

Elf read_elf(const Bytes& file);

/// What a device says of itself.
struct DeviceFacts {
  Platform platform = Platform::Linux;
  std::string soc_name;      // as it spells it
  const Soc* soc = nullptr;  // null if that is none that we know
  uint64_t memory_bytes = 0;
  uint64_t page_bytes = 0;
  std::string product;  // these two only on Android
  uint64_t api_level = 0;
};

/// Throws unless it is a 64-bit Arm device.
DeviceFacts ask_device(const Adb& adb);

/// Where the folder is, or would be.
uint64_t free_bytes(const Adb& adb, const std::string& folder);

/// The files that earlier runs have put into one folder of a device. Each has a mark with its hash, which is written
/// only once the file is whole.
class DeviceFolder {
 public:
  struct Entry {
    std::string hash;
    uint64_t bytes = 0;  // that it has now
  };

  DeviceFolder(const Adb& adb, std::string path);

  const std::map<std::string, Entry>& files() const { return files_; }
  std::string place_of(const std::string& name) const { return path_ + "/" + name; }

  // Scripts for the device.
  std::string removing(const std::string& name) const;
  std::string removing_partial() const;
  std::string preparing(const std::string& name) const;
  std::string finishing(const std::string& name, const std::string& hash, bool is_program) const;
  std::string forgetting_all() const;
  /// Where a file lies between the second and the third.
  std::string partial() const { return path_ + "/.hexlm-partial"; }

 private:
  std::string mark_of(const std::string& name) const;

  std::string path_;
  std::map<std::string, Entry> files_;
};

/// A file on its way to a device.
struct Item {
  std::string name;  // within the device's folder
  fs::path file;
  uint64_t bytes = 0;
  std::string hash;

  static Item of(std::string name, const fs::path& file);
};

/// In which this program was built, if it was; the runtimes are looked for there.
fs::path checkout_folder();

/// bin/hexlm from a runtime's folder, and those of the libraries that it needs that are in lib/ there.
/// Throws if one is not for this device.
std::vector<Item> runtime_items(const fs::path& given, const DeviceFacts& device);

/// QNN's backend, system library, stub and skel for the device's SoC. Those in an archive are unpacked into `scratch`.
/// Throws if one is missing, or only there for another platform.
std::vector<Item> qnn_items(const fs::path& source, const DeviceFacts& device, const fs::path& scratch);

}  // namespace hexlm::deploy
