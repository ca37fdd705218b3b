#include "npu/qnn/metadata.hpp"

#include <numeric>

#include "base/error.hpp"
#include "base/functional.hpp"
#include "npu/qnn/library.hpp"

namespace hexlm::qnn {
namespace {

// A type's low byte spells its bits in decimal digits, and the byte above gives its kind.
int bits_of(DataType type) {
  const auto code = static_cast<int>(type);
  return (code >> 4 & 15) * 10 + (code & 15);
}

std::vector<TensorSignature> signatures_of(const TensorRecord* records, uint32_t count) {
  return map_to_vector(std::span(records, count), &TensorSignature::of);
}

}  // namespace

DataType data_type_of(const Encoding& encoding) {
  return encoding.is_fp16 ? DataType::F16 : encoding.bits == 8 ? DataType::UnsignedQ8 : DataType::UnsignedQ16;
}

TensorSignature TensorSignature::of(const TensorRecord& record) {
  // QNN's own records may hold anything between their 32-bit fields.
  TensorSignature signature{record.name, {record.dims, record.dims + record.rank}, {}};
  signature.record.id = static_cast<uint32_t>(record.id);
  signature.record.role = record.role;
  signature.record.type = record.type;
  signature.record.rank = record.rank;
  if (record.quantization.kind == Quantization::Kind::PerTensor) signature.record.quantization = record.quantization;
  return signature;
}

size_t TensorSignature::bytes() const {
  return std::accumulate(dims.begin(), dims.end(), size_t{1}, std::multiplies<>()) * bits_of(record.type) / 8;
}

std::string TensorSignature::type_name() const {
  static constexpr std::array kKinds = {"i", "u", "f", "sq", "uq", "bool"};
  const size_t kind = static_cast<uint32_t>(record.type) >> 8;
  return (kind < kKinds.size() ? kKinds[kind] : "?") + std::to_string(bits_of(record.type));
}

Metadata read_metadata(const fs::path& qnn_folder, const Bytes& binary) {
  const SystemProvider& system = load_system(qnn_folder);
  Handle handle = nullptr;
  check(kSystemCreate(system, &handle), kSystemCreate.name);
  const Owned owner(handle, [&](Handle owned) { kSystemFree(system, owned); });
  const BinaryInfo* info = nullptr;
  check(kSystemMetadata(system, handle, binary.data(), binary.size(), &info), kSystemMetadata.name);

  const auto version = static_cast<uint32_t>(info->version);
  if (version < 1 || version > 3) throw Error("QNN describes the binary in a record of unknown version {}", version);
  Metadata metadata{info->build_id == nullptr ? "" : info->build_id};
  const auto* early = reinterpret_cast<const EarlyBinaryInfo*>(info);
  if (version == 3) {
    metadata.soc_id = static_cast<int>(info->soc);
    metadata.htp = info->metadata == nullptr ? 0 : static_cast<int>(info->metadata->htp);
  }
  for (const GraphInfo& graph :
       version == 3 ? std::span(info->graphs, info->graph_count) : std::span(early->graphs, early->graph_count)) {
    const GraphDetail detail = graph.version >= 3 && graph.detail != nullptr ? *graph.detail : GraphDetail{};
    metadata.graphs.push_back({graph.name, signatures_of(graph.inputs, graph.input_count),
                               signatures_of(graph.outputs, graph.output_count), detail.spill_fill_bytes,
                               static_cast<int>(detail.vtcm_bytes >> 20), static_cast<int>(detail.hvx_threads)});
  }
  return metadata;
}

}  // namespace hexlm::qnn
