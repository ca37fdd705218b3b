#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.hpp"
#include "base/json.hpp"

namespace hexlm {

/// A JSON object of settings, such as config.json. Every error names the file and the key. Cheap to copy.
class Config {
 public:
  /// Has no keys.
  Config();
  static Config load(const fs::path& path);
  static Config parse(std::string_view text, std::string source);

  /// A key that is null counts as absent, here and in `get`.
  bool empty() const;
  bool has(std::string_view key) const;
  bool is_null(std::string_view key) const;

  /// In alphabetical order, null ones included.
  std::vector<std::string> keys() const;

  /// T is bool, int, int64_t, float, double or std::string, or a vector of int, float or std::string.
  /// 4096.0 reads as an integer, and a lone value as a list of one: an `eos_token_id` may be either.
  template <class T>
  T get(std::string_view key) const;

  template <class T>
  T get(std::string_view key, T fallback) const {
    return has(key) ? get<T>(key) : std::move(fallback);
  }

  /// The value as the file has it, for a key that takes several types. Null if absent.
  const Json& json(std::string_view key) const;

  /// The object under `key`.
  Config child(std::string_view key) const;

  /// The language model's settings: `text_config`, if there is one, laid over the top level.
  Config text() const;

  /// A copy with one of the language model's settings changed, at the top and in any `text_config`.
  Config with(const std::string& key, const Json& value) const;

  /// For errors: "config.json: text_config.head_dim".
  std::string where(std::string_view key) const;
  const std::string& source() const { return source_; }

 private:
  struct Layer {
    std::shared_ptr<const Json> object;
    std::string prefix;  // "text_config."
  };

  Config(Json document, std::string source);

  /// The first layer that has the key, or else the very first.
  const Layer& layer_of(std::string_view key) const;

  std::string source_;
  std::vector<Layer> layers_;
};

/// A line for each setting of the language model that both state and that differs, such as
/// "rope_theta is 10000 in a/config.json but 1000000 in b/config.json". How the files were saved is left out.
std::vector<std::string> config_differences(const Config& ours, const Config& theirs);

}  // namespace hexlm
