#pragma once

#include "cpu/kernels/vectors.hpp"

namespace hexlm::cpu {
namespace {

/// One pass over the strip for each row: it updates a cell, and at once adds it to what this row's query and the next
/// row's key recall. The form with matrix products has as many multiplications, and would round differently wherever a
/// chunk ends.
template <class V>
void advance_strip(const DeltaStrip& strip) {
  using Floats = typename V::Floats;
  constexpr int kVectors = kStripColumns / V::kLanes;
  const int depth = strip.depth;
  const float* before = strip.before;
  float* const after = strip.after;
  const auto cell_at = [](auto* memory, int i, int vector) { return memory + i * kStripColumns + vector * V::kLanes; };

  Floats recalled[kVectors] = {};
  for (int i = 0; i < depth; ++i) {
    HEXLM_UNROLL
    for (int v = 0; v < kVectors; ++v)
      recalled[v] = V::fma(load<Floats>(cell_at(before, i, v)), splat<Floats>(strip.keys[i]), recalled[v]);
  }
  for (int row = 0; row < strip.rows; ++row, before = after) {
    const float* query = strip.queries + row * depth;
    const float* key = strip.keys + row * depth;
    const float* next_key = row + 1 < strip.rows ? key + depth : key;
    float* values = strip.values + row * strip.value_stride;
    const auto decay = splat<Floats>(strip.decays[row]);
    Floats updates[kVectors];
    Floats results[kVectors] = {};
    HEXLM_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      updates[v] = (load<Floats>(values + v * V::kLanes) - decay * recalled[v]) * strip.rates[row];
      recalled[v] = Floats{};
    }
    for (int i = 0; i < depth; ++i) {
      const auto own = splat<Floats>(key[i]);
      const auto asking = splat<Floats>(query[i]);
      const auto next = splat<Floats>(next_key[i]);
      HEXLM_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Floats cell = V::fma(own, updates[v], decay * load<Floats>(cell_at(before, i, v)));
        store(cell_at(after, i, v), cell);
        results[v] = V::fma(cell, asking, results[v]);
        recalled[v] = V::fma(cell, next, recalled[v]);
      }
    }
    HEXLM_UNROLL
    for (int v = 0; v < kVectors; ++v) store(values + v * V::kLanes, results[v]);
  }
}

}  // namespace
}  // namespace hexlm::cpu
