#pragma once

#include <span>

#include "cpu/machine.hpp"
#include "cpu/products.hpp"
#include "cpu/shares.hpp"
#include "graph/graph.hpp"

namespace hexlm::cpu {

constexpr int groups_in(int columns) { return ceil_div(columns, kGroup); }

inline bool is_quantized(const Weight& weight) { return weight.format != WeightFormat::Float; }

/// A gain or a bias, or null for kNoWeight.
inline const float* vector_of(const Graph& graph, WeightId id) {
  return id == kNoWeight ? nullptr : graph.weights[id].vector().data();
}

struct Activations {
  Rows<const float> floats;
  const InputGroup* groups = nullptr;  // the same rows, quantized; without them, quantized weights meet the floats
};

struct Projection {
  const Weight* weight;
  const float* bias;  // optional
  Rows<float> out;
};

/// Some of a linear layer's outputs, on the calling thread. The channels begin with a tile.
void project_block(const Kernels& kernels, const Activations& x, const Projection& projection, Interval rows,
                   Interval channels);

/// Runs linear layers that share their input, as one parallel loop.
Work project(const Machine& machine, const Activations& x, std::span<const Projection> projections);

}  // namespace hexlm::cpu
