#pragma once

#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "deploy/device.hpp"
#include "package/package.hpp"

namespace hexlm::deploy {

/// What a deployment found, for a bug report. It says what the device and the model are, but not whose: it has no
/// serial, no path and no model's name, and nothing in it comes from a prompt.
class DeviceReport {
 public:
  void describe(const Package& package, const DeviceFacts& device);

  /// Wherever a message has the text, the report has `<label>`.
  void hide(const std::string& text, std::string_view label);
  void hide_path(const fs::path& path);

  /// Of a command with --json: its result, and all else that it said.
  void add(const std::string& key, const ShellResult& output);
  void add_error(const std::exception& error);

  void write(const fs::path& path) const;

 private:
  std::string without_names(std::string text) const;

  Json json_ = {{"hexlm", HEXLM_VERSION}};
  std::map<std::string, std::string> hidden_;
};

}  // namespace hexlm::deploy
