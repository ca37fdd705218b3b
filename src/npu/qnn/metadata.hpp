#pragma once

#include <string>
#include <vector>

#include "base/files.hpp"
#include "npu/encoding.hpp"
#include "npu/qnn/abi.hpp"

namespace hexlm::qnn {

DataType data_type_of(const Encoding& encoding);

/// An input or an output of a compiled graph.
struct TensorSignature {
  std::string name;
  std::vector<uint32_t> dims;
  TensorRecord record;  // without its pointers

  static TensorSignature of(const TensorRecord& record);
  size_t bytes() const;

  /// "f16", or "uq16" for unsigned and quantized.
  std::string type_name() const;
};

struct GraphSignature {
  std::string name;
  std::vector<TensorSignature> inputs;
  std::vector<TensorSignature> outputs;
  uint64_t spill_fill_bytes = 0;  // these three are 0 in the binaries of early releases
  int vtcm_megabytes = 0;
  int hvx_threads = 0;
};

struct Metadata {
  std::string qnn_version;
  int soc_id = 0;  // these two are 0 in the binaries of early releases
  int htp = 0;
  std::vector<GraphSignature> graphs;
};

/// What a context binary says of itself, whichever tool wrote it.
Metadata read_metadata(const fs::path& qnn_folder, const Bytes& binary);

}  // namespace hexlm::qnn
