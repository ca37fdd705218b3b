#pragma once

#include <span>
#include <string_view>

namespace hexlm {

struct Soc {
  std::string_view name;     // "SM8650"
  std::string_view sold_as;  // "8 Gen 3", or empty
  int id;                    // QNN's number for it
  int htp;                   // the Hexagon version: 75 for v75

  bool can_share_weights() const { return htp >= 73; }

  /// QNN estimates cycles only for two automotive SoCs. This is the nearer of them.
  const Soc& stand_in_for_cycles() const;
};

std::span<const Soc> known_socs();

/// By part number or by the name that it is sold under, in any case and spacing. An unknown one gets the list.
const Soc& find_soc(std::string_view name);

/// Null if it is not known.
const Soc* soc_with_id(int id);

}  // namespace hexlm
