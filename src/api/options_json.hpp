#pragma once

#include <hexlm/hexlm.hpp>
#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"

namespace hexlm {

/// Reads the keys of a JSON object into variables. Null leaves a variable as it is.
class OptionReader {
 public:
  /// Null has no keys.
  explicit OptionReader(const char* json);

  template <class T>
  OptionReader& operator()(const std::string& key, T& variable) {
    known_.push_back(key);
    const OrderedJson value = left_.value(key, OrderedJson());
    left_.erase(key);
    if (!value.is_null() && !read(value, variable))
      throw Error("the option \"{}\" cannot be {}", key, value.dump()).with_kind(ErrorKind::Usage);
    return *this;
  }

  /// For a value that is JSON itself.
  OptionReader& document(const std::string& key, std::string& text);

  /// Throws if a key has not been read.
  void finish() const;

  /// False if the value does not fit the type.
  template <class T>
  static bool read(const OrderedJson& value, T& variable) {
    if constexpr (std::is_same_v<T, bool>) {
      if (!value.is_boolean()) return false;
    } else if constexpr (std::is_integral_v<T>) {
      if (!value.is_number_integer() || value.get<T>() != value) return false;
    } else if constexpr (std::is_floating_point_v<T>) {
      if (!value.is_number()) return false;
    } else if (!value.is_string()) {
      return false;
    }
    variable = value.get<T>();
    return true;
  }

  template <class T>
  static bool read(const OrderedJson& value, std::optional<T>& variable) {
    return read(value, variable.emplace());
  }

  /// A lone value is a list of one.
  template <class T>
  static bool read(const OrderedJson& value, std::vector<T>& variable) {
    return !value.is_object() && std::all_of(value.begin(), value.end(), [&](const OrderedJson& item) {
      return read(item, variable.emplace_back());
    });
  }

  /// An object whose keys are token ids.
  static bool read(const OrderedJson& value, std::map<int32_t, float>& variable);

 private:
  OrderedJson left_;
  std::vector<std::string> known_;
};

api::LoadOptions parse_load_options(const char* json);
api::ChatOptions parse_chat_options(const char* json);
api::ReplyOptions parse_reply_options(const char* json);

Json reply_json(const api::Reply& reply);
Json call_json(const api::ToolCall& call);

}  // namespace hexlm
