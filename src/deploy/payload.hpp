#pragma once

#include "deploy/device.hpp"

namespace hexlm::deploy {

/// A file on its way to a device.
struct Item {
  std::string name;  // within the device's folder
  fs::path file;
  uint64_t bytes = 0;
  std::string hash;

  static Item of(std::string name, const fs::path& file);
};

/// bin/hexlm from a runtime's folder, and those of the libraries that it needs that are in lib/ there.
/// Throws if one is not for this device.
std::vector<Item> runtime_items(const fs::path& given, const DeviceFacts& device);

/// QNN's backend, system library, stub and skel for the device's SoC. Those in an archive are unpacked into `scratch`.
/// Throws if one is missing, or only there for another platform.
std::vector<Item> qnn_items(const fs::path& source, const DeviceFacts& device, const fs::path& scratch);

}  // namespace hexlm::deploy
