#include "package/package.hpp"

#include "base/error.hpp"
#include "formats/safetensors.hpp"
#include "package/writer.hpp"

namespace hexlm {
namespace {

bool is_needed_by_host(const Graph& graph, WeightId id) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return node.runs_on_host() && std::ranges::count(weights_of(node.op), id) > 0;
  });
}

void attach_weights(Graph& graph, const std::vector<fs::path>& files, bool embeddings) {
  TensorMap tensors;
  for (const fs::path& file : files) tensors.merge(read_safetensors(file));
  for (WeightId id = 0; id < std::ssize(graph.weights); ++id) {
    if (is_needed_by_host(graph, id) != embeddings) continue;
    Weight& weight = graph.weights[id];
    const auto found = tensors.find(weight.name);
    if (found == tensors.end()) throw Error("{} lacks {}", files.front().string(), weight.name);
    weight.data = found->second;
    check_weight_data(weight);
  }
}

std::vector<fs::path> folders_of(const fs::path& folder) {
  std::error_code ignored;
  if (!fs::exists(folder / kCommonPart / kManifestFile, ignored)) return {folder};
  return {fs::directory_iterator(folder), fs::directory_iterator()};
}

}  // namespace

Package::Package(const fs::path& folder) : Package(folders_of(folder)) {}

Package::Package(std::vector<fs::path> folders) : folders_(std::move(folders)) {
  for (const fs::path& one : folders_) finish_arrival(one);
  const auto home = std::ranges::find_if(folders_, [](const fs::path& one) { return fs::exists(one / kManifestFile); });
  if (home != folders_.end()) std::iter_swap(home, folders_.begin());
  const fs::path path = folders_.at(0) / kManifestFile;
  if (!fs::exists(path)) {
    throw Error("{} is not a package: it has no {}", folder().string(), kManifestFile)
        .with_hint("`hexlm quantize` and `hexlm compile` write packages.");
  }
  manifest_ = parse_manifest(read_text(path), path.string());
  for (const fs::path& part : folders_) {
    if (!fs::exists(part)) throw Error("the part {} does not exist", part.string());
  }
  for (const auto& entry : manifest_.files) {
    const fs::path beside = folder() / ".." / part_of(entry.first);
    if (manifest_.in_deliveries && std::ranges::count(folders_, beside) == 0) folders_.push_back(beside);
  }
}

bool Package::is_at(const fs::path& folder) {
  std::error_code ignored;
  if (has_arrival(folder) || fs::is_regular_file(folder / kCommonPart / kManifestFile, ignored)) return true;
  return fs::is_regular_file(folder / kManifestFile, ignored) && !fs::exists(folder / "model.safetensors", ignored) &&
         (fs::exists(folder / kGraphFile, ignored) ||
          read_text(folder / kManifestFile).find("hexlm-package") != std::string::npos);
}

fs::path Package::path_of(const std::string& name) const {
  std::error_code ignored;
  for (const fs::path& place : folders_) {
    if (fs::exists(place / name, ignored)) return place / name;
  }
  return folder() / name;
}

bool Package::has_part(std::string_view name) const {
  return !manifest_.in_deliveries || std::ranges::any_of(manifest_.files, [&](const auto& entry) {
    return part_of(entry.first) == name && fs::exists(path_of(entry.first));
  });
}

bool Package::is_withheld(std::string_view part) const { return fs::exists(path_of(withheld_file(part))); }

void Package::check_file(const std::string& name, bool afresh) const {
  if (const std::string part = part_of(name); !has_part(part)) {
    if (!part.empty())
      throw Error("the package in {} lacks its part \"{}\"", folder().string(), part)
          .with_hint("{}",
                     is_withheld(part) ? "the store does not deliver it to this device." : "deliver that part too.");
    throw Error("{} was deployed, which leaves out {}", folder().string(), name)
        .with_hint("use the package that it was made from.");
  }
  const fs::path path = path_of(name);
  const auto damage = [&](const std::string& what) {
    return Error("{} {}", path.string(), what)
        .with_hint("copy the package again, or {}.",
                   name.starts_with("npu/") ? "`hexlm compile` it again for that SoC" : "make it again")
        .with_kind(afresh ? ErrorKind::Unverified : ErrorKind::Refused);
  };
  const auto record = manifest_.files.find(name);
  if (record == manifest_.files.end()) throw damage("is not in the package's manifest");
  if (!fs::is_regular_file(path) && manifest_.in_deliveries)
    throw Error("the package in {} lacks {}, of its part \"{}\"", folder().string(), name, part_of(name))
        .with_hint("deliver all of that part, and name each of its folders in the option \"parts\".")
        .with_kind(afresh ? ErrorKind::Unverified : ErrorKind::Refused);
  if (!fs::is_regular_file(path)) throw damage("is missing");
  const auto& [bytes, hash] = record->second;
  if (const uint64_t found = fs::file_size(path); found != bytes) {
    throw damage(fmt::format("{}: it has {} bytes, but the manifest says {}",
                             found < bytes ? "is cut off" : "has grown", found, bytes));
  }
  if (!(afresh ? cache_.has_hash_now(path, hash) : cache_.has_hash(path, hash))) {
    throw damage("has changed since the package was written: its hash is not the manifest's");
  }
}

std::vector<fs::path> Package::binaries(const Soc& soc, const Program& program) const {
  std::vector<fs::path> files;
  while (std::ssize(files) < program.binaries) files.push_back(file(binary_file(soc.name, files.size())));
  return files;
}

fs::path Package::file(const std::string& name) const {
  check_file(component_file(component_, name), false);
  return path_of(component_file(component_, name));
}

Package Package::with_cache(Cache cache) const {
  Package same = *this;
  same.cache_ = std::move(cache);
  return same;
}

Package Package::as(Component component) const {
  Package same = *this;
  same.component_ = component;
  return same;
}

CpuSettings Package::cpu_settings() const {
  if (!lists(kCpuSettingsFile)) return {};
  const fs::path path = file(kCpuSettingsFile);
  return parse_cpu_settings(read_file(path), path.string());
}

ImageSettings Package::image_settings() const {
  const fs::path path = vision().file(kImageSettingsFile);
  return parse_image_settings(read_file(path), path.string());
}

int Package::check_hashes(const std::vector<const Soc*>& socs, Reporter& reporter) const {
  refuse_stray_settings();
  Progress progress(reporter, "checking hashes", std::ssize(manifest_.files));
  int checked = 0;
  for (const auto& entry : manifest_.files) {
    const std::string& name = entry.first;
    const auto owns = [&](const Soc* soc) { return name.starts_with(build_file(soc->name, "")); };
    if ((!fs::path(name).has_parent_path() || std::ranges::any_of(socs, owns)) && has_part(part_of(name))) {
      check_file(name, true);
      ++checked;
    }
    progress.advance();
  }
  return checked;
}

void Package::refuse_stray_settings() const {
  for (const char* name : {"additional_chat_templates", "chat_template.jinja", "chat_template.json", "config.json",
                           "special_tokens_map.json"}) {
    if (manifest_.files.contains(name) || !fs::exists(folder() / name)) continue;
    throw Error("{} is not in the package's manifest, but would change how text is read", (folder() / name).string())
        .with_hint("remove it; to use it, put it into the checkpoint and make the package again.");
  }
}

Graph Package::graph(WeightsWanted wanted) const {
  const fs::path path = file(kGraphFile);
  Graph graph = parse_graph(read_file(path), path.string());
  const bool is_text = component_ != Component::Vision;
  if (!graph.takes(is_text ? kTokens : kPatches))
    throw Error("{} holds the graph of the model's other part", path.string());
  if (const std::string& name = graph.outputs[0].name; name != kEmbeddings && !(is_text && name == kLogits))
    throw Error("{} gives \"{}\", which this version of hexlm cannot use", path.string(), name)
        .with_hint("update hexlm.");
  attach_weights(graph, {file(kEmbeddingsFile)}, true);
  if (wanted == WeightsWanted::EmbeddingsOnly) return graph;
  std::vector<fs::path> pieces = {file(kWeightsFile)};
  for (int piece = 1; lists(weights_file(piece)); ++piece) pieces.push_back(file(weights_file(piece)));
  attach_weights(graph, pieces, false);
  return graph;
}

TextCodec Package::codec() const {
  refuse_stray_settings();
  for (const auto& entry : manifest_.files) {
    const fs::path name = entry.first;
    if (!name.has_parent_path() && name.extension() != ".safetensors" && component_of(name) == Component::Text)
      check_file(name, false);
  }
  return TextCodec::load(folder());
}

std::optional<Reference> Package::reference() const {
  if (!lists(kReferenceFile)) return std::nullopt;
  return Reference::read(file(kReferenceFile));
}

std::vector<const Soc*> Package::socs() const {
  std::vector<const Soc*> socs;
  for (const Soc& soc : known_socs()) {
    if (lists(build_file(soc.name, kProgramFile))) socs.push_back(&soc);
  }
  return socs;
}

NpuBuild Package::build(const Soc& soc, const Graph& graph) const {
  const fs::path path = file(build_file(soc.name, kProgramFile));
  return parse_build(read_file(path), path.string(), graph);
}

std::vector<StaticGraph> Package::static_graphs(const Soc& soc, const Graph& graph) const {
  const fs::path path = file(build_file(soc.name, kStaticGraphsFile));
  return parse_static_graphs(read_file(path), path.string(), graph);
}

void write_graph(const Graph& graph, const fs::path& folder, Component component) {
  TensorMap embeddings;
  TensorMap others;
  for (WeightId id = 0; id < std::ssize(graph.weights); ++id) {
    (is_needed_by_host(graph, id) ? embeddings : others)[graph.weights[id].name] = graph.weights[id].data;
  }
  const auto path_of = [&](const char* name) { return folder / component_file(component, name); };
  write_file(path_of(kGraphFile), format_document(graph));
  write_safetensors(path_of(kEmbeddingsFile), embeddings);
  write_safetensors(path_of(kWeightsFile), others);
}

}  // namespace hexlm
