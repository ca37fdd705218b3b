#pragma once

#include <map>

#include "deploy/adb.hpp"
#include "deploy/elf.hpp"
#include "npu/soc.hpp"

namespace hexlm::deploy {

/// What a device says of itself.
struct DeviceFacts {
  Platform platform = Platform::Linux;
  std::string soc_name;      // as it spells it
  const Soc* soc = nullptr;  // null if that is none that we know
  uint64_t memory_bytes = 0;
  uint64_t page_bytes = 0;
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

}  // namespace hexlm::deploy
