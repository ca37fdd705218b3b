#pragma once

#include "formats/checkpoint.hpp"

namespace hexlm {

/// Whether this is a file that is named or begins like one of mllm's.
bool is_mllm(const fs::path& path);

/// Opens a file of version 1 or 2. In an export for QNN, the scales and zero points become part of the weights that
/// they belong to, and the activation ranges are dropped.
Checkpoint open_mllm(const fs::path& file, const Config& config);

/// The same for bytes in memory, which `path` only names.
Checkpoint parse_mllm(const Bytes& file, const fs::path& path, const Config& config);

}  // namespace hexlm
