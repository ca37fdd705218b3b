#pragma once

#include <optional>

#include "base/files.hpp"

namespace hexlm {

/// What became of the last attempt to load one build onto this device's NPU. It is a file, which stays locked for as
/// long as this object lives. So an attempt that it shows as begun, and not as ended, has died with its process.
class LoadRecord {
 public:
  /// `key` stands for the build, the device and its QNN libraries.
  LoadRecord(const fs::path& folder, std::string_view key);

  /// False if the file cannot be written. Nothing is then remembered.
  bool is_kept() const { return file_.get() >= 0; }

  bool has_passed(std::string_view qnn_version) const;

  /// Why an earlier attempt speaks against any other, if one does.
  std::optional<std::string> failure() const;

  /// Why attempts speak against another for now, if they do. The system ends apps at any time, so one that died with
  /// its process counts for nothing. From the second in a row on there is a pause, which grows with each.
  std::optional<std::string> pause() const;

  void begin();
  void pass(std::string_view qnn_version);
  void fail(std::string_view why);

  /// For an attempt that ended in an error which may pass, such as a lack of memory.
  void withdraw();

 private:
  int unfinished() const;
  void write(std::string_view text);

  Descriptor file_;
  std::string before_;
  fs::path path_;
  fs::file_time_type written_;
};

}  // namespace hexlm
