// Any bytes give an Error, or weights that can be read whole.
#include <cstdlib>

#include "base/error.hpp"
#include "formats/mllm/mllm.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace hexlm;
  // libFuzzer's own buffer, at whose very end the sanitizer stands guard.
  const Bytes file({std::shared_ptr<void>(), reinterpret_cast<const std::byte*>(data)}, size);
  try {
    const Checkpoint checkpoint = parse_mllm(file, "input", Config());
    for (const std::string& name : checkpoint.names()) {
      const int64_t count = element_count(checkpoint.shape_of(name));
      if (std::ssize(to_floats(checkpoint.read(name))) != count) std::abort();
      const auto matrix = checkpoint.read_integers(name);
      if (matrix && int64_t{matrix->rows} * matrix->columns != count) std::abort();
    }
  } catch (const Error&) {
    return 0;
  }
  return 0;
}
