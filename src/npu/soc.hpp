#pragma once

#include <span>
#include <string_view>
#include <vector>

namespace hexlm {

struct Soc {
  std::string_view name;     // "SM8650"
  std::string_view sold_as;  // "8 Gen 3", or empty
  int id;                    // QNN's number for it
  int htp;                   // the Hexagon version: 75 for v75
  int vtcm_megabytes;        // the NPU's own memory
  int hvx_threads;           // one for each vector unit
  bool has_fp16;             // which does not follow from the Hexagon version
  std::string_view other_name;
  int other_id = 0;  // that some devices report

  bool can_share_weights() const { return htp >= 73; }

  /// Its own part number first.
  std::vector<std::string_view> part_numbers() const;

  /// QNN estimates cycles only for two automotive SoCs. This is the nearer of them.
  const Soc& stand_in_for_cycles() const;
};

std::span<const Soc> known_socs();

/// By part number, as devices report it, or by the name that it is sold under; in any case and spacing. An unknown one
/// gets the list.
const Soc& find_soc(std::string_view name);

/// The same for names with commas between them. Each SoC comes once.
std::vector<const Soc*> find_socs(std::string_view names);

// These give null if it is not known.
const Soc* soc_named(std::string_view name);
const Soc* soc_with_id(int id);

}  // namespace hexlm
