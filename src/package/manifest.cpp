#include "package/manifest.hpp"

#include <fmt/format.h>

namespace hexlm {

std::string part_file(Part part, const std::string& path) {
  return part == Part::Text ? path : std::string(path).insert(path.rfind('/') + 1, kVisionPrefix);
}

std::string build_file(std::string_view soc, std::string_view name) { return fmt::format("npu/{}/{}", soc, name); }

std::string binary_file(std::string_view soc, int context) {
  return build_file(soc, fmt::format("context{}.bin", context));
}

}  // namespace hexlm
