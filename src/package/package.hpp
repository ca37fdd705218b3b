#pragma once

#include <optional>

#include "base/cache.hpp"
#include "npu/soc.hpp"
#include "package/documents.hpp"
#include "package/proof/records.hpp"
#include "text/codec.hpp"

namespace hexlm {

/// The NPU has its own copy of all weights but those of the first node.
enum class WeightsWanted { EmbeddingsOnly, All };

/// A package on disk. A file's size and hash are checked against the manifest when it is used.
class Package {
 public:
  /// A package's folder, or one that holds a folder for each of its parts.
  explicit Package(const fs::path& folder);
  /// Its parts, in any order.
  explicit Package(std::vector<fs::path> folders);

  /// Whether the folder claims to be one.
  static bool is_at(const fs::path& folder);

  /// The same package, which keeps there the record of the large files that it has hashed.
  Package with_cache(Cache cache) const;

  /// The one with the manifest.
  const fs::path& folder() const { return folders_.front(); }
  /// False if it is listed and none of its files is here.
  bool has_part(std::string_view name) const;
  /// Whether a store has said that this device does not get it.
  bool is_withheld(std::string_view part) const;
  const Manifest& manifest() const { return manifest_; }

  bool has_vision() const { return has(Component::Vision); }
  bool has_draft() const { return has(Component::Draft); }
  /// The same package, in which all that follows is of the vision tower, or of the draft model.
  Package vision() const { return as(Component::Vision); }
  Package draft() const { return as(Component::Draft); }
  Component component() const { return component_; }

  ImageSettings image_settings() const;
  Graph graph(WeightsWanted wanted = WeightsWanted::All) const;
  TextCodec codec() const;
  CpuSettings cpu_settings() const;

  /// Nothing if there never was a float model.
  std::optional<Reference> reference() const;

  /// Those that it was compiled for.
  std::vector<const Soc*> socs() const;
  NpuBuild build(const Soc& soc, const Graph& graph) const;
  std::vector<StaticGraph> static_graphs(const Soc& soc, const Graph& graph) const;
  std::vector<fs::path> binaries(const Soc& soc, const Program& program) const;

  /// Whether the manifest lists this file of the component.
  bool lists(const std::string& name) const { return manifest_.files.contains(component_file(component_, name)); }

  /// The checked path of a file.
  fs::path file(const std::string& name) const;

  /// Reads every byte of one file, even if it has passed before.
  void check_hash(const std::string& name) const { check_file(component_file(component_, name), true); }

  /// The same for the files that all backends share, and of these SoCs' builds, as far as they were delivered. Returns
  /// how many they are.
  int check_hashes(const std::vector<const Soc*>& socs, Reporter& reporter) const;

 private:
  bool has(Component component) const { return manifest_.files.contains(component_file(component, kGraphFile)); }
  Package as(Component component) const;
  fs::path path_of(const std::string& name) const;
  void refuse_stray_settings() const;
  void check_file(const std::string& name, bool afresh) const;

  std::vector<fs::path> folders_;
  Manifest manifest_;
  Cache cache_;
  Component component_ = Component::Text;
};

/// Writes graph.json and the weights.
void write_graph(const Graph& graph, const fs::path& folder, Component component = Component::Text);

}  // namespace hexlm
