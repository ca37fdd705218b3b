#pragma once

#include <string_view>
#include <tuple>

/// Lists the members of a record that a package stores, under their own names. Their defaults are part of the format:
/// see docs/reference/package-format.md.
#define HEXLM_FIELDS(...) HEXLM_FIELDS_NAMED(#__VA_ARGS__, __VA_ARGS__)

/// The same, where a released key is not its member's name.
#define HEXLM_FIELDS_NAMED(keys, ...)             \
  static constexpr std::string_view kKeys = keys; \
  auto fields() { return std::tie(__VA_ARGS__); } \
  auto fields() const { return std::tie(__VA_ARGS__); }
