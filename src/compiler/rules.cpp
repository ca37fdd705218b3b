#include "compiler/lower.hpp"

#include <cmath>
#include <map>
#include <set>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "compiler/writer.hpp"

namespace hexlm {
namespace {

constexpr const char* kUseTheCpu = "on that SoC, run the model on the CPU: `hexlm quantize` writes its package.";

void require_v73(const Soc& soc, std::string_view what) {
  if (soc.htp >= 73) return;
  throw Error("{} needs HTP v73, but {} has v{}", what, soc.name, soc.htp).with_hint(kUseTheCpu);
}

class NodeRules {
 public:
  NodeRules(const StaticGraph& graph, const StaticNode& node)
      : graph_(graph), node_(node), out_(graph.tensors[node.output]) {}

  void check(const std::vector<Weight>& weights, const Soc& soc) const {
    check_tensor(out_);
    for (const TensorId input : node_.inputs) {
      check_tensor(graph_.tensors[input]);
      if (node_.op != HtpOp::Convert && graph_.tensors[input].encoding.is_fp16 != out_.encoding.is_fp16)
        throw Error("it has both floats and integers, which only a conversion can");
    }
    constexpr std::array kTakeFloats = {HtpOp::Convert, HtpOp::Add, HtpOp::Multiply, HtpOp::RmsNorm};
    if (out_.encoding.is_fp16 && std::ranges::count(kTakeFloats, node_.op) == 0)
      throw Error("it has floats, which only sums, elementwise products and RMS norms can");
    switch (node_.op) {
      case HtpOp::Conv: return check_conv(weights[node_.weight]);
      case HtpOp::MatMul:
      case HtpOp::MatMulTransposed:
        if (!in(1).encoding.is_symmetric()) throw Error("its second operand is not encoded symmetrically");
        if (in(1).encoding.bits == 16) require_v73(soc, "a product of two 16-bit operands");
        return;
      case HtpOp::LayerNorm:
        require_v73(soc, "LayerNorm");
        if (!in(1).encoding.is_symmetric()) throw Error("its gain is not encoded symmetrically");
        return;
      case HtpOp::Softmax:
      case HtpOp::MaskedSoftmax: return check_softmax();
      default: return;
    }
  }

 private:
  const StaticTensor& in(size_t operand) const { return graph_.tensors[node_.inputs[operand]]; }

  static void check_tensor(const StaticTensor& tensor) {
    const auto& [bits, scale, zero, is_fp16] = tensor.encoding;
    if (!std::isnormal(scale) || scale < 0 || zero < 0 || zero > tensor.encoding.top()) {
      throw Error("{} has the scale {} and the zero point {}, which is no {}-bit encoding", tensor.name, scale, zero,
                  bits);
    }
    if (tensor.role != Role::Internal && std::cmp_greater(tensor.bytes(), kMaxBufferBytes)) {
      throw Error("{} takes {}, but a buffer shared with the NPU must stay under {}", tensor.name,
                  format_bytes(tensor.bytes()), format_bytes(kMaxBufferBytes));
    }
  }

  void check_conv(const Weight& weight) const {
    if (in(0).columns % kConvInputMultiple != 0) {
      throw Error("it has {} inputs, but the HTP needs a multiple of {}", in(0).columns, kConvInputMultiple);
    }
    if (in(0).encoding.bits != out_.encoding.bits ||
        (weight.format != WeightFormat::Int8 && out_.encoding.bits != 16)) {
      throw Error("it goes from {} to {} bits, but the HTP needs 16 and 16, or for int8 weights 8 and 8",
                  in(0).encoding.bits, out_.encoding.bits);
    }
    const std::vector<float> scales = weight.channel_scales();
    const auto least = std::ranges::min_element(scales);
    const float multiplier = in(0).encoding.scale * *least / out_.encoding.scale;
    if (!(multiplier >= kLeastMultiplier)) {
      throw Error("channel {} has the scale {}, so its sums are multiplied by {}, but the HTP needs at least {}",
                  least - scales.begin(), *least, multiplier, kLeastMultiplier)
          .with_hint("quantize {} again from float weights.", weight.name);
    }
  }

  void check_softmax() const {
    if (out_.encoding != kUnitEncoding) throw Error("its output must have the scale 1/65536 and the zero point 0");
    if (in(0).bytes() > kMaxMaskBytes) {
      throw Error("its masked scores take {} bytes, but must stay within {}", in(0).bytes(), kMaxMaskBytes)
          .with_hint("use a smaller --chunk.");
    }
  }

  const StaticGraph& graph_;
  const StaticNode& node_;
  const StaticTensor& out_;
};

struct BinaryLoad {
  int graphs = 0;
  int64_t bytes = 0;
  std::set<WeightId> weights;
};

void add_load(const StaticGraph& graph, const std::vector<Weight>& weights, bool share_weights, BinaryLoad& binary) {
  int64_t graph_bytes = 0;
  for (const StaticNode& node : graph.nodes) {
    if (node.op != HtpOp::Conv) continue;
    TileLayout layout = weights[node.weight].layout();
    if (node.as_int8) layout.block = 0;
    const auto bytes = static_cast<int64_t>(layout.bytes());
    graph_bytes += bytes;
    if (binary.weights.insert(node.weight).second || !share_weights) binary.bytes += bytes;
  }
  if (graph_bytes > kMaxGraphBytes || binary.bytes > kMaxBinaryBytes) {
    throw Error("the graph {} has {} of weights and its binary {}, but the limits are {} and {}", graph.name,
                format_bytes(graph_bytes), format_bytes(binary.bytes), format_bytes(kMaxGraphBytes),
                format_bytes(kMaxBinaryBytes));
  }
  if (++binary.graphs > kMaxGraphsSharingWeights && share_weights) {
    throw Error("binary {} has more than the {} graphs that can share weights", graph.binary, kMaxGraphsSharingWeights);
  }
}

}  // namespace

void check_ops(const Graph& graph, const Soc& soc) {
  if (graph.has_normed_branches() && !soc.has_fp16) {
    throw Error("this model's residual stream needs 16-bit floats, which the NPU of {} lacks", soc.name)
        .with_hint(kUseTheCpu);
  }
  for (const Node& node : graph.nodes) {
    if (node.is<LayerNorm>()) require_v73(soc, node.name + " is a LayerNorm, which");
  }
}

void check_rules(const std::vector<StaticGraph>& graphs, const std::vector<Weight>& weights, const Soc& soc,
                 bool share_weights) {
  if (share_weights && !soc.can_share_weights()) throw Error("graphs cannot share weights on {}", soc.name);
  int megabytes = 0;
  for (const StaticGraph& graph : graphs) megabytes += loader_megabytes(graph.vtcm_megabytes);
  if (megabytes > kMaxLoaderMegabytes) {
    throw Error("the loader would set aside {} MiB for {} graphs, but has {}", megabytes, graphs.size(),
                kMaxLoaderMegabytes);
  }
  std::map<int, BinaryLoad> binaries;
  for (const StaticGraph& graph : graphs) {
    check_shapes(graph, weights);
    add_load(graph, weights, share_weights, binaries[graph.binary]);
    for (const StaticNode& node : graph.nodes) {
      within(graph.describe(node), [&] { NodeRules(graph, node).check(weights, soc); });
    }
  }
}

}  // namespace hexlm
