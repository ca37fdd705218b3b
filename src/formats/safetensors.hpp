#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/files.hpp"
#include "base/tensor.hpp"

namespace hexlm {

using TensorMap = std::map<std::string, Tensor>;

/// Maps the file. Only a tensor that is misaligned for its type is copied.
TensorMap read_safetensors(const fs::path& path);

/// Errors begin with `source`.
TensorMap parse_safetensors(const Bytes& file, std::string_view source);

/// Writes atomically, and the same bytes for the same tensors. A tensor whose size is a multiple of kAlignment
/// starts on a multiple of it; every other one is aligned for its type.
void write_safetensors(const fs::path& path, const TensorMap& tensors,
                       AtomicFile::Readers readers = AtomicFile::Readers::Any);

}  // namespace hexlm
