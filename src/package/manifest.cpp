#include "package/manifest.hpp"

#include <fmt/format.h>

namespace hexlm {

std::string component_file(Component component, const std::string& path) {
  return component == Component::Text ? path : std::string(path).insert(path.rfind('/') + 1, kVisionPrefix);
}

std::string part_of(const fs::path& file) {
  std::string name = file.filename().string();
  if (name.starts_with(kVisionPrefix)) name.erase(0, kVisionPrefix.size());
  if (name == kReferenceFile || name == kStaticGraphsFile || name.starts_with("report.")) return "";
  if (file.has_parent_path()) return file.parent_path().filename().string();
  return name.starts_with("weights.") ? kCpuPart : kCommonPart;
}

std::string weights_file(int piece) {
  return piece == 0 ? kWeightsFile : fmt::format("weights.{}.safetensors", piece + 1);
}

std::string withheld_file(std::string_view part) { return fmt::format("{}.withheld", part); }

std::string build_file(std::string_view soc, std::string_view name) { return fmt::format("npu/{}/{}", soc, name); }

std::string binary_file(std::string_view soc, int binary) {
  return build_file(soc, fmt::format("context{}.bin", binary));
}

}  // namespace hexlm
