#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/json.hpp"

namespace hexlm::cli {

/// The same facts for people and for programs.
struct Facts {
  Json json = Json::object();
  std::string text;

  void add(const std::string& key, Json value, std::string shown = "") {
    if (shown.empty()) shown = value.is_string() ? value.get<std::string>() : value.dump();
    std::string label = key;
    std::ranges::replace(label, '_', ' ');
    text += fmt::format("{:16}{}\n", label, shown);
    json[key] = std::move(value);
  }
};

}  // namespace hexlm::cli
