#pragma once

#include <optional>
#include <string>

#include "base/files.hpp"

namespace hexlm {

/// The environment, as huggingface_hub reads it.
struct HubSettings {
  std::string endpoint;  // without a slash at the end
  fs::path cache;
  std::optional<std::string> token;
  bool offline = false;
  long metadata_timeout = 0;  // seconds of silence
  long download_timeout = 0;
  std::optional<std::string> ca_file;
  std::optional<std::string> ca_folder;
  std::optional<std::string> http_proxy;  // libcurl finds the other proxy variables itself

  static HubSettings from_environment();
};

}  // namespace hexlm
