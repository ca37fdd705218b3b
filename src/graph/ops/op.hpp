#pragma once

#include <numeric>
#include <optional>

#include "base/error.hpp"
#include "graph/declarations.hpp"
#include "graph/nonlinearity.hpp"
#include "graph/window.hpp"

// What ops are declared with. Every value is a matrix of floats with a row for each token, and an op has:
//
//     kName, kTraits    what it is called, and what passes may assume of it
//     HEXLM_FIELDS      what a package stores
//     weights()         those that it reads
//     width(rule)       its shape rule, which throws unless the op fits, so that no backend has to check again
//     define(plain)     its plain definition: slow, summed in double, and the oracle for everything faster
namespace hexlm {

/// Each default is the answer that lets a pass assume least.
struct Traits {
  bool row_by_row = false;         // a row of the result needs no other row of the operands
  int local_operands = 0;          // if not, that still holds for so many of the first
  bool reads_graph_inputs = true;  // the tokens, positions or named inputs
  bool is_light = false;           // so that the CPU takes a row through several such ops while it is in the cache
  bool commutes_with_rotation = false;
};
inline constexpr Traits kLightRowOp = {.row_by_row = true, .reads_graph_inputs = false, .is_light = true};

/// The lowest and the highest number seen. Empty at first.
struct Range {
  float low = std::numeric_limits<float>::infinity();
  float high = -std::numeric_limits<float>::infinity();

  bool empty() const { return !(low <= high); }
  float peak() const { return std::max(-low, high); }
  void include(float value) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
};

/// Wider than any vocabulary, and small enough that padded sizes fit an int.
inline constexpr int kMaxWidth = 1 << 22;

inline void expect_equal(int64_t found, int64_t expected, std::string_view what) {
  if (found != expected) throw Error("it has {} {}, but needs {}", found, what, expected);
}

inline void expect_parts(int width, int divisor, std::string_view what) {
  if (divisor < 1 || width % divisor != 0) throw Error("a width of {} does not go with {} {}", width, divisor, what);
}

struct ShapeRule {
  const Declarations& graph;
  std::vector<int> widths;  // of the operands
  bool is_calibrated = false;

  // What the op declares.
  std::vector<Input> takes;
  std::optional<State> keeps;

  template <size_t kCount>
  std::array<int, kCount> operands() const {
    expect_equal(std::ssize(widths), kCount, "inputs");
    std::array<int, kCount> all{};
    std::ranges::copy(widths, all.begin());
    return all;
  }

  const Weight& weight(WeightId id, int most_rows = kMaxWidth) const {
    if (id < 0 || id >= std::ssize(graph.weights)) throw Error("there is no weight number {}", id);
    const Weight& found = graph.weights[id];
    if (std::min(found.rows, found.columns) < 1 || found.rows > most_rows || found.columns > kMaxWidth) {
      throw Error("{} would be [{}, {}], but a side must be 1 to {}", found.name, found.rows, found.columns, kMaxWidth);
    }
    return found;
  }

  /// The outputs of a matrix that gets so many inputs.
  int project(WeightId id, int width) const {
    const Weight& matrix = weight(id);
    if (matrix.columns != width) throw Error("{} takes {} inputs, but gets {}", matrix.name, matrix.columns, width);
    return matrix.rows;
  }

  void expect_vector(WeightId id, int64_t width) const {
    const Weight& vector = weight(id);
    if (vector.rows != 1 || vector.columns != width || vector.format != WeightFormat::Float) {
      throw Error("{} is {} [{}, {}], but must be {} floats", vector.name, name_of(vector.format), vector.rows,
                  vector.columns, width);
    }
  }
};

using Operands = std::vector<const Matrix*>;

/// A plain definition sees a whole sequence from its first row, and so needs no state.
struct Plain {
  const Declarations& graph;
  const Operands& operands;
  const Window& window;

  const Matrix& operator[](size_t operand) const { return *operands[operand]; }

  /// An element of a gain or a bias that repeats along the rows, or `absent` if the op has none.
  float element(WeightId id, size_t index, float absent) const {
    return id == kNoWeight ? absent : graph.weights[id].vector()[index % graph.weights[id].columns];
  }

  static double dot(std::span<const float> a, std::span<const float> b) {
    return std::inner_product(a.begin(), a.end(), b.begin(), 0.0, std::plus<>(), std::multiplies<double>());
  }

  Matrix project(const Matrix& x, WeightId id, WeightId bias = kNoWeight) const {
    const Matrix weight = graph.weights[id].to_matrix();
    Matrix out(x.rows, weight.rows);
    for (int row = 0; row < out.rows; ++row) {
      for (int i = 0; i < out.columns; ++i) out.row(row)[i] = dot(x.row(row), weight.row(i)) + element(bias, i, 0);
    }
    return out;
  }
};

}  // namespace hexlm
