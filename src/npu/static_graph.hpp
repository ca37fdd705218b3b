#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "graph/weight.hpp"
#include "npu/encoding.hpp"

// A graph as the NPU takes it: fixed shapes, fixed encodings, and only ops that the HTP has.
// npu/emulator.cpp defines what each op computes.
namespace hexlm {

using TensorId = int;

/// An output may be read by later nodes too.
enum class Role { Input, Output, Internal, Constant };

std::string_view name_of(Role role);

struct StaticTensor {
  std::string name;  // of an input or an output, the name of its buffer
  Role role = Role::Internal;
  int rows = 0;
  int columns = 0;
  Encoding encoding;
  std::vector<float> constant;  // real values; a single one stands for all

  size_t size() const { return static_cast<size_t>(rows) * columns; }
  size_t bytes() const { return size() * encoding.bytes(); }

  /// A constant in its stored form.
  std::vector<std::byte> stored() const;
};

enum class HtpOp {
  Conv,              // (x): times `weight`, which is extended by zeros to the width of x, plus `bias`
  MatMul,            // (a, b)
  MatMulTransposed,  // (a, b): a times the transpose of b
  RmsNorm,           // (x, gain), with `factor` as epsilon
  LayerNorm,         // (x, gain, bias), likewise
  Softmax,           // (x), of x * `factor`
  Sigmoid,           // (x)
  Gelu,              // (x)
  Add,               // (a, b), where b may be one row
  Multiply,          // (a, b), likewise
  Convert,           // (x), to the output's encoding
  Slice,             // (x): the columns from `first_column`
  JoinColumns,       // (parts...)
  JoinRows,          // (parts...)
};

std::string_view name_of(HtpOp op);

/// It goes by the name of its output.
struct StaticNode {
  HtpOp op = HtpOp::Convert;
  std::vector<TensorId> inputs;
  TensorId output = 0;
  int layer = 0;
  WeightId weight = kNoWeight;  // in Graph::weights
  std::vector<int32_t> bias;    // empty, or for each channel, in units of the input's scale times the channel's
  float factor = 0;
  int first_column = 0;
};

struct StaticGraph {
  std::string name;
  int context = 0;  // the binary that holds it
  std::vector<StaticTensor> tensors;
  std::vector<StaticNode> nodes;

  /// "layer 3, model.layers.3.mlp.up_proj (conv)".
  std::string describe(const StaticNode& node) const;
};

/// Throws unless every node's operands exist and have shapes that fit, so that neither interpreter has to check.
void check_shapes(const StaticGraph& graph, const std::vector<Weight>& weights);

}  // namespace hexlm
