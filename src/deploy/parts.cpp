#include "deploy/deploy.hpp"

#include "base/error.hpp"
#include "package/documents.hpp"
#include "package/manifest.hpp"

namespace hexlm::deploy {

Manifest deployed_manifest(const Package& package) {
  Manifest manifest = package.manifest();
  manifest.in_deliveries = true;
  std::erase_if(manifest.files, [](const auto& entry) { return part_of(entry.first).empty(); });
  manifest.source = without_paths(manifest.source);  // which older packages have
  return manifest;
}

std::map<std::string, uint64_t> part_sizes(const Package& package) {
  std::map<std::string, uint64_t> sizes;
  for (const auto& [name, record] : deployed_manifest(package).files) sizes[part_of(name)] += record.bytes;
  return sizes;
}

void write_parts(const Package& package, const fs::path& destination, Reporter& reporter) {
  const fs::path common = destination / kCommonPart;
  const fs::path staging = destination / ".hexlm-partial";
  const bool is_ours = fs::exists(common / kManifestFile);
  if (is_ours && fs::equivalent(common, package.folder()))
    throw Error("{} is the package itself", destination.string());
  if (!is_ours && fs::exists(destination) && !fs::exists(staging) &&
      !(fs::is_directory(destination) && fs::is_empty(destination)))
    throw Error("{} holds no parts of a package and is not empty, so nothing is written into it", destination.string())
        .with_hint("give --to a new folder.");
  package.check_hashes(package.socs(), reporter);

  const Manifest manifest = deployed_manifest(package);
  fs::remove_all(staging);
  Progress progress(reporter, "copying", std::ssize(manifest.files));
  for (const auto& entry : manifest.files) {
    fs::create_directories((staging / entry.first).parent_path());
    fs::copy_file(package.file(entry.first), staging / entry.first);
    progress.advance();
  }
  if (is_ours) {
    const Package earlier(common);
    for (const auto& entry : earlier.manifest().files) {
      std::error_code not_empty;
      for (fs::path path = destination / part_of(entry.first) / entry.first; fs::remove(path, not_empty);)
        path = path.parent_path();
    }
  }
  for (const auto& entry : manifest.files) {
    const fs::path path = destination / part_of(entry.first) / entry.first;
    fs::create_directories(path.parent_path());
    fs::rename(staging / entry.first, path);
  }
  write_file(common / kManifestFile, format_document(manifest));
  fs::remove_all(staging);
}

}  // namespace hexlm::deploy
