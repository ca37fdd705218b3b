#pragma once

#include "base/fields.hpp"
#include "graph/weight.hpp"

// LoRA adapters that share one set of weights. Beside each linear that any of them changes stand two small ones, which
// hold the factors of all adapters, rank by rank:
//
//     y = W x + B (mask * A x)
//
// The mask is an input of the graph. It has ones for the ranks of one adapter, so a switch changes no weight.
namespace hexlm {

inline constexpr const char* kAdapterMask = "adapter_mask";

struct Adapter {
  std::string name;
  int rank = 0;
  HEXLM_FIELDS(name, rank)
};

/// An index among a graph's adapters, or one of these two.
using AdapterId = int;
inline constexpr AdapterId kNoAdapter = -1;
/// For checks: each row gets the next adapter, or none, so that one launch tries them all.
inline constexpr AdapterId kAdaptersInTurn = -2;

/// What the adapters add to one weight.
struct LowRankUpdate {
  Weight a;  // [all ranks, inputs]
  Weight b;  // [outputs, all ranks]
};

}  // namespace hexlm
