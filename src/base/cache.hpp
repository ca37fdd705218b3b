#pragma once

#include <functional>
#include <optional>

#include "base/files.hpp"

namespace hexlm {

/// What hexlm remembers on one machine, in small files of one folder. All of it can be found out again, so where the
/// folder cannot be written, nothing is remembered.
class Cache {
 public:
  /// HEXLM_CACHE, or else the user's cache folder. Empty if there is none.
  static fs::path default_folder();

  explicit Cache(fs::path folder = default_folder()) : folder_(std::move(folder)) {}

  std::optional<std::string> recall(std::string_view topic, std::string_view key) const;
  void remember(std::string_view topic, std::string_view key, std::string_view text) const;

  using Hasher = std::function<std::string(std::span<const std::byte>)>;

  /// Whether `hasher` gives `hash` for the file. A large one that has passed is read again only after it has changed.
  bool has_hash(const fs::path& file, std::string_view hash, const Hasher& hasher = hash_bytes) const;

  /// The same, but the file is read whatever is remembered of it.
  bool has_hash_now(const fs::path& file, std::string_view hash, const Hasher& hasher = hash_bytes) const;

 private:
  fs::path path_of(std::string_view topic, std::string_view key) const;

  fs::path folder_;
};

}  // namespace hexlm
