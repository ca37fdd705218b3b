#include "npu/soc.hpp"

#include <algorithm>
#include <cctype>
#include <string>

#include "base/error.hpp"

namespace hexlm {
namespace {

constexpr Soc kSocs[] = {
    {"SM8450", "8 Gen 1", 36, 69}, {"SM8475", "8+ Gen 1", 42, 69}, {"SM8550", "8 Gen 2", 43, 73},
    {"SM8650", "8 Gen 3", 57, 75}, {"SM8750", "8 Elite", 69, 79},  {"SM8850", "8 Elite Gen 5", 87, 81},
    {"SA8255", "", 52, 73},        {"QCS9100", "", 77, 73},        {"SA8797", "", 72, 81},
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

}  // namespace

const Soc& Soc::stand_in_for_cycles() const { return find_soc(htp < 79 ? "SA8255" : "SA8797"); }

std::span<const Soc> known_socs() { return kSocs; }

const Soc& find_soc(std::string_view name) {
  const std::string key = soc_key(name);
  std::string list;
  for (const Soc& soc : kSocs) {
    if (!key.empty() && (key == soc_key(soc.name) || key == soc_key(soc.sold_as))) return soc;
    list +=
        fmt::format("\n  {:8} HTP v{}{}{}", soc.name, soc.htp, soc.sold_as.empty() ? "" : "  Snapdragon ", soc.sold_as);
  }
  throw Error("\"{}\" is not a known SoC. These are:{}", name, list)
      .with_hint("`adb shell getprop ro.soc.model` prints a phone's.")
      .with_kind(ErrorKind::Usage);
}

const Soc* soc_with_id(int id) {
  const Soc* found = std::ranges::find(kSocs, id, &Soc::id);
  return found == std::end(kSocs) ? nullptr : found;
}

}  // namespace hexlm
