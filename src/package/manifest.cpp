#include "package/manifest.hpp"

#include <fmt/format.h>

#include <array>

namespace hexlm {
namespace {

std::string_view prefix_of(Component component) {
  return std::array{"", "vision.", "draft."}.at(static_cast<size_t>(component));
}

}  // namespace

std::string component_file(Component component, const std::string& path) {
  return std::string(path).insert(path.rfind('/') + 1, prefix_of(component));
}

Component component_of(const fs::path& file) {
  for (const Component component : {Component::Vision, Component::Draft}) {
    if (file.filename().string().starts_with(prefix_of(component))) return component;
  }
  return Component::Text;
}

std::string part_of(const fs::path& file) {
  const std::string name = file.filename().string().substr(prefix_of(component_of(file)).size());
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
