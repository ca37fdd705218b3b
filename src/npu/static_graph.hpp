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
  int planes = 1;               // its rows are this many matrices, one after another
  HEXLM_FIELDS(name, role, rows, columns, encoding, constant, planes)

  size_t size() const { return static_cast<size_t>(rows) * columns; }
  size_t bytes() const { return size() * encoding.bytes(); }

  /// A constant in its stored form.
  std::vector<std::byte> stored() const;
};

enum class HtpOp {
  Conv,              // (x): times `weight`, which is extended by zeros to the width of x, plus `bias`
  MatMul,            // (a, b), plane by plane
  MatMulTransposed,  // (a, b): a times the transpose of b
  RmsNorm,           // (x, gain), with `factor` as epsilon
  LayerNorm,         // (x, gain, bias), likewise
  Softmax,           // (x), of x * `factor`
  Sigmoid,           // (x)
  Gelu,              // (x)
  Add,               // (a, b), where b may be one row or one plane
  Multiply,          // (a, b), likewise
  Convert,           // (x), to the output's encoding
  Slice,             // (x): the columns from `first`
  Pick,              // (x): the rows from `first`, which lie in one plane
  Stack,             // (planes...)
  JoinColumns,       // (parts...)
  JoinRows,          // (parts...)
  MaskedSoftmax,     // (x, mask): Softmax over the places where the mask is 0
};

std::string_view name_of(HtpOp op);

/// A node of the model's graph, which has become some static ones.
struct Origin {
  std::string name;
  int value = 0;                  // its place in the graph, or in an expert's own nodes
  std::vector<TensorId> results;  // they hold its value, side by side
  HEXLM_FIELDS(name, value, results)
};

/// It goes by the name of its output.
struct StaticNode {
  HtpOp op = HtpOp::Convert;
  std::vector<TensorId> inputs;
  TensorId output = 0;
  int layer = 0;
  WeightId weight = kNoWeight;  // in Graph::weights
  std::vector<int32_t> bias;    // empty, or for each channel, in units of the input's scale times the channel's
  float factor = 0;
  int first = 0;
  int origin = 0;
  bool as_int8 = false;  // an LPBQ weight goes to QNN as the int8 weight of the same values
  HEXLM_FIELDS(op, inputs, output, layer, weight, bias, factor, first, origin, as_int8)
};

struct StaticGraph {
  std::string name;
  int binary = 0;  // the context binary that holds it
  std::vector<StaticTensor> tensors;
  std::vector<StaticNode> nodes;
  int vtcm_megabytes = 0;  // of the NPU's own memory that it may use; 0 for all
  std::vector<Origin> origins;
  HEXLM_FIELDS_NAMED("name, context, tensors, nodes, vtcm_megabytes, origins", name, binary, tensors, nodes,
                     vtcm_megabytes, origins)

  /// "model.layers.3.mlp.up_proj (conv)".
  std::string label(const StaticNode& node) const;

  /// "layer 3, model.layers.3.mlp.up_proj (conv)".
  std::string describe(const StaticNode& node) const;
};

const StaticGraph& find_graph(const std::vector<StaticGraph>& graphs, std::string_view name);

/// Those of one binary, in a list that is in the order of the binaries.
std::span<const StaticGraph> graphs_in(const std::vector<StaticGraph>& graphs, int binary);

/// Throws unless every node's operands exist and have shapes that fit, so that neither interpreter has to check.
void check_shapes(const StaticGraph& graph, const std::vector<Weight>& weights);

}  // namespace hexlm
