#pragma once

#include "graph/rope.hpp"
#include "models/settings.hpp"

namespace hexlm {

/// Where families differ in reading the same keys.
struct RopeDialect {
  double theta = 10000;
  bool partial = false;           // obeys partial_rotary_factor
  bool yarn_is_longrope = false;  // "su" and "yarn" were LongRoPE's earlier names
  std::vector<int> sections;      // the pairs of each axis, unless mrope_section says; empty for a single axis
};

/// Reads `rope_parameters`, or `rope_theta` with `rope_scaling`. Refuses an unknown type.
RopeSpec read_rope(const Config& config, const Settings& settings, const RopeDialect& dialect = {});

}  // namespace hexlm
