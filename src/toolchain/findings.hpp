#pragma once

#include <nlohmann/json.hpp>

#include "base/json.hpp"
#include "formats/safetensors.hpp"

// What a step of a build has found goes into its entry of the journal, as JSON.
namespace hexlm {

inline constexpr const char* kFindings = "findings";

inline Tensor byte_tensor(const Bytes& bytes) { return {DType::U8, {static_cast<int64_t>(bytes.size())}, bytes}; }

inline Tensor findings_tensor(const Json& json) {
  const std::string text = json.dump();
  return byte_tensor(Bytes::copy_of(std::as_bytes(std::span(text))));
}

inline Json findings_in(const TensorMap& entry) { return parse_json(entry.at(kFindings).data.text(), "the journal"); }

}  // namespace hexlm
