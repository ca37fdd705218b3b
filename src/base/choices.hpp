#pragma once

#include <algorithm>

#include "base/error.hpp"
#include "base/functional.hpp"
#include "base/strings.hpp"

namespace hexlm {

/// What users call the values of an enum.
template <class Enum>
struct Choices {
  std::string_view option;
  std::vector<std::pair<std::string, Enum>> entries;

  std::vector<std::string> names() const { return map_to_vector(entries, &Entry::first); }

  const std::string& name_of(Enum value) const { return std::ranges::find(entries, value, &Entry::second)->first; }

  Enum named(const std::string& name) const {
    const auto found = std::ranges::find(entries, name, &Entry::first);
    if (found != entries.end()) return found->second;
    throw Error("{} is \"{}\", but must be one of {}", option, name, format_list(names())).with_kind(ErrorKind::Usage);
  }

  std::optional<Enum> unless_empty(const std::string& name) const {
    return name.empty() ? std::nullopt : std::optional(named(name));
  }

 private:
  using Entry = std::pair<std::string, Enum>;
};

}  // namespace hexlm
