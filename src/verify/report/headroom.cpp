#include "verify/report/report.hpp"

#include "compiler/limits.hpp"

namespace hexlm {

std::vector<Size> sizes_of(const Lowered& lowered, const Plan& plan, const std::vector<BinaryRecord>& binaries) {
  std::vector<Size> sizes;
  sizes.reserve(binaries.size() + 4);
  for (const BinaryRecord& binary : binaries)
    sizes.push_back({binary.file, static_cast<int64_t>(binary.bytes), kMaxBinaryBytes});
  Size buffer = {"The largest buffer", 0, kMaxBufferBytes};
  Size mask = {"The largest masked scores", 0, kMaxMaskBytes};
  for (const StaticGraph& graph : lowered.graphs) {
    for (const StaticNode& node : graph.nodes) {
      const StaticTensor& tensor = graph.tensors[node.output];
      if (node.op == HtpOp::Softmax || node.op == HtpOp::MaskedSoftmax)
        mask.amount = std::max<int64_t>(mask.amount, tensor.bytes());
    }
  }
  for (const ProgramBuffer& one : lowered.program.buffers)
    buffer.amount = std::max<int64_t>(buffer.amount, one.bytes());
  sizes.insert(
      sizes.end(),
      {buffer, mask, {"What the loader sets aside, in MiB", plan.loader_megabytes, kMaxLoaderMegabytes, false}});
  if (plan.share_weights) {
    sizes.push_back({"Graphs that share weights", std::ranges::max(plan.shards, {}, &Shard::graphs).graphs,
                     kMaxGraphsSharingWeights, false});
  }
  return sizes;
}

}  // namespace hexlm
