#pragma once

#include <string>
#include <string_view>

#include "image/settings.hpp"
#include "npu/program.hpp"
#include "npu/static_graph.hpp"
#include "package/manifest.hpp"

// The JSON files of a package. Each parser checks what it reads, and begins its errors with `source`.
namespace hexlm {

/// What `compile` made for one SoC, besides the binaries.
struct NpuBuild {
  std::string qnn_version;
  bool shared_weights = true;
  Program program;
  HEXLM_FIELDS(qnn_version, shared_weights, program)

  /// The simulator takes no binary whose graphs share weights or differ in VTCM, as those of experts do.
  bool loads_on_pc() const;
};

/// What `quantize` has found that the CPU may do with these weights.
struct CpuSettings {
  int kv_bits = 16;
  HEXLM_FIELDS(kv_bits)
};

/// For a manifest: the names of its ops and of the layout of its weights.
std::set<std::string> needs_of(const Graph& graph);

std::string format_document(const Manifest& manifest);
Manifest parse_manifest(std::string_view text, std::string_view source);

/// Without the weights' data.
std::string format_document(const Graph& graph);
Graph parse_graph(std::string_view text, std::string_view source);

std::string format_document(const ImageSettings& settings);
ImageSettings parse_image_settings(std::string_view text, std::string_view source);

std::string format_document(const CpuSettings& settings);
CpuSettings parse_cpu_settings(std::string_view text, std::string_view source);

std::string format_document(const NpuBuild& build);
NpuBuild parse_build(std::string_view text, std::string_view source, const Graph& graph);

std::string format_document(const std::vector<StaticGraph>& graphs);
std::vector<StaticGraph> parse_static_graphs(std::string_view text, std::string_view source, const Graph& graph);

}  // namespace hexlm
