// Any bytes give an Error, or tensors that can be read whole. Seed it with tests/data/formats.
#include <cstdlib>

#include "base/error.hpp"
#include "formats/safetensors.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hexlm;
  // libFuzzer's own buffer, at whose very end the sanitizer stands guard.
  const Bytes file({std::shared_ptr<void>(), reinterpret_cast<const std::byte*>(data)}, size);
  try {
    for (const auto& [name, tensor] : parse_safetensors(file, "input")) {
      if (tensor.data.size() != element_count(tensor.shape) * size_of(tensor.dtype)) std::abort();
      if (is_float(tensor.dtype)) to_floats(tensor);
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
