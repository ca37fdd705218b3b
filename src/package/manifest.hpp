#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>

#include "base/files.hpp"

namespace hexlm {

inline constexpr int kFormatVersion = 2;

// The files of a package.
inline constexpr const char* kManifestFile = "manifest.json";
inline constexpr const char* kGraphFile = "graph.json";
inline constexpr const char* kEmbeddingsFile = "embeddings.safetensors";
inline constexpr const char* kWeightsFile = "weights.safetensors";
inline constexpr const char* kReferenceFile = "reference.safetensors";
inline constexpr const char* kCpuSettingsFile = "cpu.json";  // optional

inline constexpr const char* kImageSettingsFile = "images.json";  // only of a tower
// What an unfinished run leaves in its folder.
inline constexpr const char* kJournalFolder = ".hexlm-resume";

// The files of each folder npu/<SoC>/.
inline constexpr const char* kProgramFile = "program.json";
inline constexpr const char* kStaticGraphsFile = "graphs.json";
inline constexpr const char* kProbesFile = "probes.safetensors";

/// A vision tower and a draft model have the same files as the text model, beside those, with "vision." or "draft."
/// before their names.
enum class Component { Text, Vision, Draft };
std::string component_file(Component component, const std::string& path);
Component component_of(const fs::path& file);

/// In the place of a draft model's name.
inline constexpr std::string_view kNoDraftModel = "none";

/// Where the CPU's weights are delivered in pieces. The first is kWeightsFile.
std::string weights_file(int piece);

/// A store delivers this in the place of a part that is not for the device.
std::string withheld_file(std::string_view part);

std::string build_file(std::string_view soc, std::string_view name);
std::string binary_file(std::string_view soc, int binary);

struct FileRecord {
  uint64_t bytes = 0;
  std::string hash;

  bool operator==(const FileRecord&) const = default;
};

/// How a package came to be. Only people and later compiles read it.
struct Provenance {
  std::string model;     // a hub id; or a path, of which a manifest has only the last part
  std::string revision;  // the hub's commit, or empty
  std::string base;      // of an adapter, if one was given
  std::string config;    // of an .mllm file, likewise
  std::string recipe;
  std::string method;
  std::string calibration;
  bool incoherent = false;      // admitted by --allow-incoherent
  bool came_quantized = false;  // some weights did, and the recipe is for the others
};

struct Manifest {
  Provenance source;
  std::map<std::string, FileRecord> files;  // by their paths in the package
  bool in_deliveries = false;               // then it lists only what those hold, and whole ones may be absent
  std::set<std::string> needs;              // what a runtime must know to open it
};

// A device needs only some of a package: these two parts, and one for each SoC, which has its name.
inline constexpr const char* kCommonPart = "common";
inline constexpr const char* kCpuPart = "cpu";

/// Empty for a file that only a PC has a use for.
std::string part_of(const fs::path& file);

// A package goes to other people's devices, so it names a local checkpoint without its path. The path is in the cache
// of the machine that made it.

/// The last part of an absolute path. A hub id stays as it is.
std::string without_path(const std::string& name);
Provenance without_paths(Provenance source);

/// `source` is the manifest's, with its paths.
void remember_origin(const Manifest& manifest, const Provenance& source);

/// The manifest's source, with its paths if this machine has made the package.
Provenance recall_origin(const Manifest& manifest);

}  // namespace hexlm
