#include "npu/soc.hpp"

#include <fmt/ranges.h>
#include <algorithm>
#include <cctype>
#include <string>

#include "base/error.hpp"

namespace hexlm {
namespace {

// The numbers are those that QNN 2.51 writes into a binary which asks for all there is.
constexpr Soc kSocs[] = {
    {"SM8450", "8 Gen 1", 36, 69, 8, 4, true},
    {"SM8475", "8+ Gen 1", 42, 69, 8, 4, true},
    {"SM8550", "8 Gen 2", 43, 73, 8, 4, true},
    {"SM8650", "8 Gen 3", 57, 75, 8, 4, true},
    {"SM8750", "8 Elite", 69, 79, 8, 6, true},
    {"SM8850", "8 Elite Gen 5", 87, 81, 8, 8, true},
    {"SA8255", "", 52, 73, 8, 4, true},
    {"QCS9100", "", 77, 73, 8, 4, true, "QCS9075"},
    {"SA8797", "", 72, 81, 16, 8, true},
    {"SM8635", "8s Gen 3", 68, 73, 4, 4, false},
    {"SM8735", "8s Gen 4", 85, 73, 4, 4, false, "",
     91},  // QNN gives number 85 twice the VTCM, but a build must fit both
    {"SM8845", "8 Gen 5", 97, 81, 8, 6, true},
    {"SM8950", "8 Elite Gen 6", 113, 85, 8, 2, true},
    {"SM8975", "8 Elite Extreme Gen 6", 103, 85, 12, 6, true},
    {"SM7675", "7+ Gen 3", 70, 73, 4, 4, false},
    {"SM7750", "7 Gen 4", 86, 73, 4, 4, false},
    {"SC8380XP", "X Elite", 60, 73, 8, 4, true},
    {"SC8480XP", "X2 Elite", 88, 81, 8, 8, true},
    {"QCS8550", "", 66, 73, 8, 4, true},
    {"QCS8275", "", 82, 75, 8, 4, true, "QCS8300"},
};

std::string soc_key(std::string_view name) {
  std::string key;
  for (const unsigned char letter : name) {
    if (std::isalnum(letter) != 0 || letter == '+') key += static_cast<char>(std::tolower(letter));
  }
  for (const std::string_view brand : {"qualcomm", "snapdragon"}) {
    if (key.starts_with(brand)) key.erase(0, brand.size());
  }
  return key;
}

/// Variants have letters behind the number, as SM8750P and SM8650-AB do.
bool is_variant_of(std::string_view key, std::string_view part_number) {
  constexpr size_t kMostLetters = 3;
  const std::string own = soc_key(part_number);
  return key.starts_with(own) && key.size() <= own.size() + kMostLetters &&
         key.find_first_of("0123456789+", own.size()) == std::string_view::npos;
}

}  // namespace

std::vector<std::string_view> Soc::part_numbers() const {
  if (other_name.empty()) return {name};
  return {name, other_name};
}

const Soc& Soc::stand_in_for_cycles() const { return find_soc(htp < 79 ? "SA8255" : "SA8797"); }

std::span<const Soc> known_socs() { return kSocs; }

const Soc* soc_named(std::string_view name) {
  const std::string key = soc_key(name);
  const Soc* found = std::ranges::find_if(kSocs, [&](const Soc& soc) {
    return key == soc_key(soc.sold_as) || std::ranges::any_of(soc.part_numbers(), std::bind_front(is_variant_of, key));
  });
  return key.empty() || found == std::end(kSocs) ? nullptr : found;
}

const Soc& find_soc(std::string_view name) {
  if (const Soc* soc = soc_named(name)) return *soc;
  std::string list;
  for (const Soc& soc : kSocs) {
    list += fmt::format("\n  {:16} HTP v{}{}{}", fmt::to_string(fmt::join(soc.part_numbers(), ", ")), soc.htp,
                        soc.sold_as.empty() ? "" : "  Snapdragon ", soc.sold_as);
  }
  throw Error("\"{}\" is not a known SoC. These are:{}", name, list)
      .with_hint("`adb shell getprop ro.soc.model` prints a phone's.")
      .with_kind(ErrorKind::Usage);
}

std::vector<const Soc*> find_socs(std::string_view names) {
  std::vector<const Soc*> socs;
  for (size_t first = 0, end = 0; first <= names.size(); first = end + 1) {
    end = std::min(names.find(',', first), names.size());
    const Soc* soc = &find_soc(names.substr(first, end - first));
    if (std::ranges::count(socs, soc) == 0) socs.push_back(soc);
  }
  return socs;
}

const Soc* soc_with_id(int id) {
  const Soc* found = std::ranges::find_if(kSocs, [&](const Soc& soc) { return soc.id == id || soc.other_id == id; });
  return id == 0 || found == std::end(kSocs) ? nullptr : found;
}

}  // namespace hexlm
