#pragma once

#include "npu/program.hpp"
#include "npu/static_graph.hpp"

namespace hexlm {

/// Calibration saw only some text. A 16-bit range can afford to be this much wider: clipping costs far more.
inline constexpr float kHeadroom = 1.5;

/// The 16-bit encoding for a calibrated range.
Encoding activation_encoding(Range range);

/// That of a node's value. A stream that could not be rotated has a few huge values beside its ordinary ones, and no
/// step would suit both. So it is kept in floats, as is what is added to it.
Encoding value_encoding(std::span<const Node> nodes, ValueId id);

/// That of a probability, which the HTP prescribes.
inline constexpr Encoding kUnitEncoding = {16, 1.0F / 65536, 0};

/// A value lives in one tensor, or in one for each head: the HTP schedules attention best head by head.
using Slices = std::vector<TensorId>;

/// Appends to a static graph, and derives each output's shape.
class StaticWriter {
 public:
  explicit StaticWriter(StaticGraph& graph) : graph_(graph) {}

  const StaticTensor& operator[](TensorId id) const { return graph_.tensors[id]; }

  /// What is written between these two calls comes from that node, whose value ends up in `results`.
  void begin(const Node& node, ValueId id);
  void end(const Slices& results) { graph_.origins.back().results = results; }
  /// What is written next comes from where that node does.
  void resume(const StaticNode& node) { std::tie(layer_, origin_) = std::pair(node.layer, node.origin); }

  /// The input of that name, declared on first use.
  TensorId input(const ProgramBuffer& buffer);
  TensorId constant(std::string name, int rows, int columns, std::vector<float> values, Encoding encoding);

  /// A row of constants, in the symmetric encoding that the HTP's norms need.
  TensorId vector(std::string name, std::span<const float> values);

  /// A node whose output has the rows and planes of its first input, and that input's columns unless `columns` is
  /// given.
  TensorId emit(std::string name, StaticNode node, Encoding encoding, int columns = 0);

  /// Multiplies equal runs of the columns by a factor each.
  TensorId scale_columns(std::string name, TensorId x, std::span<const float> factors, const Encoding& of_factors,
                         const Encoding& encoding);

  // These keep the encoding of their first operand.
  TensorId slice(std::string name, TensorId whole, int first, int columns);
  TensorId join_columns(std::string name, const Slices& parts);
  TensorId join_rows(std::string name, const Slices& parts);
  TensorId stack(std::string name, const Slices& planes);
  TensorId pick(std::string name, TensorId whole, int first, int rows);

  /// Makes it an output of that name, unless it is an input or an output already.
  void expose(TensorId id, std::string name);

 private:
  TensorId declare(StaticTensor tensor);

  StaticGraph& graph_;
  int layer_ = 0;
  int origin_ = 0;
};

}  // namespace hexlm
