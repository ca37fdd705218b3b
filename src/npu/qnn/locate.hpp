#pragma once

#include "base/files.hpp"

namespace hexlm::qnn {

/// Whether QNN is a compiler and a simulator here. Elsewhere it can only run finished binaries, on a real NPU.
#if defined(__x86_64__) && defined(__linux__) && !defined(__ANDROID__)
inline constexpr bool kHostCompiles = true;
#else
inline constexpr bool kHostCompiles = false;
#endif

/// The folder with libQnnHtp.so and libQnnSystem.so. It is looked for in `given`, or else in HEXLM_QNN, or else beside
/// this program, where `make` puts it, and in QNN_SDK_ROOT. Each may be the folder itself, an unpacked wheel or an SDK.
fs::path locate(const fs::path& given = {});

}  // namespace hexlm::qnn
