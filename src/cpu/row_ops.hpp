#pragma once

#include <array>

#include "cpu/machine.hpp"
#include "graph/graph.hpp"

namespace hexlm::cpu {

template <class T>
concept LightOp = T::kTraits.is_light;
template <class T>
concept HeavyOp = !LightOp<T>;

/// Computes the light ops, one row at a time.
class RowOps {
 public:
  using Inputs = std::array<const float*, 2>;

  RowOps(const Machine& machine, const Graph& graph, int most_rows);

  /// For the rows from now on, and it must outlive that. Their angles are worked out once, for all the Rope nodes.
  void set_window(const Window& window);

  void compute(const Node& node, int row, Inputs inputs, float* out) const;

 private:
  /// False if the window has no such input.
  bool copy_input(std::string_view name, int row, float* out) const;
  void rotate(const Rope& op, int row, const float* x, int width, float* out) const;

  Machine machine_;
  const Graph& graph_;
  const Window* window_ = nullptr;
  std::vector<Matrix> angles_;  // for each RopeSpec: a row's cosines, then its sines
};

}  // namespace hexlm::cpu
