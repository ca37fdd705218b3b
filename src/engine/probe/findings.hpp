#pragma once

#include "engine/probe/probe.hpp"

namespace hexlm {

/// One way in which one tensor is off, beside its limit.
struct Finding {
  enum class Measure { Direction, Size, Row, Tile };

  Measure measure;
  double value = 0;
  double limit = 0;
  bool has_own_limit = false;  // or one for any build
  bool is_stream = false;
  int layer = 0;
  std::string_view graph;
  std::string_view tensor;
  int tile = 0;

  double share() const { return value == 0 ? 0 : value / limit; }
  std::string describe() const;
};

/// They point into the observation.
std::vector<Finding> findings_of(const Observation& seen, const Probes& probes, const ProbeLimits& limits);

}  // namespace hexlm
