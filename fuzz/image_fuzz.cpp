// Any bytes give an Error, or an image.
#include "base/error.hpp"
#include "image/image.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {  // NOLINT(readability-identifier-naming)
  try {
    hexlm::decode_image({reinterpret_cast<const char*>(data), size});
  } catch (const hexlm::Error&) {
    return 0;
  }
  return 0;
}
