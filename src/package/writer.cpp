#include "package/writer.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <array>
#include <set>

#include "base/error.hpp"
#include "package/package.hpp"

namespace hexlm {
namespace {

constexpr const char* kStagingFolder = ".hexlm-partial";

using Files = std::map<std::string, FileRecord>;

Files hash_files(const fs::path& folder) {
  Files files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file()) continue;
    files[entry.path().lexically_relative(folder).string()] = {entry.file_size(), hash_bytes(map_file(entry).span())};
  }
  return files;
}

bool has_foreign_files(const fs::path& folder) {
  return std::ranges::any_of(fs::directory_iterator(folder), [](const fs::directory_entry& entry) {
    return entry.path().filename() != kStagingFolder && entry.path().filename() != kJournalFolder;
  });
}

Files files_that_stay(const Files& before, const Files& fresh, const fs::path& folder, bool drops_draft) {
  const auto is_whole = [&](const std::string& name) {
    return fs::is_regular_file(folder / name) && hash_bytes(map_file(folder / name).span()) == before.at(name).hash;
  };
  const auto differs = [&](const std::string& name) {
    if (!fresh.contains(name) || (before.contains(name) && before.at(name) == fresh.at(name))) return false;
    if (!before.contains(name) || !name.ends_with(".json") || !is_whole(name)) return true;
    // An earlier version of the format spells the same document differently.
    const std::string text = read_file(folder / name);
    return fresh.at(name).hash != hash_text(name.ends_with(kGraphFile)
                                                ? format_document(parse_graph(text, name))
                                                : format_document(parse_image_settings(text, name)));
  };
  const auto has_changed = [&](Component component) {
    return std::ranges::any_of(std::array{kGraphFile, kWeightsFile, kEmbeddingsFile, kImageSettingsFile},
                               [&](const char* name) { return differs(component_file(component, name)); });
  };
  if (has_changed(Component::Text) || has_changed(Component::Vision)) return {};
  const bool ends_draft = drops_draft || has_changed(Component::Draft);

  // The files of a folder stay or go together. But a draft model's may be replaced without the others.
  const auto group_of = [](const fs::path& file) {
    return std::pair(file.parent_path(), !file.has_parent_path() && component_of(file) == Component::Draft);
  };
  std::set<std::pair<fs::path, bool>> ending;
  for (const auto& entry : fresh) ending.insert(group_of(entry.first));
  for (const auto& entry : before) {
    const auto build = group_of(entry.first);
    if (!build.first.empty() && !ending.contains(build) && !is_whole(entry.first)) ending.insert(build);
  }
  Files kept = before;
  std::erase_if(kept, [&](const auto& entry) {
    return ending.contains(group_of(entry.first)) || (ends_draft && component_of(entry.first) == Component::Draft);
  });
  return kept;
}

}  // namespace

PackageWriter::PackageWriter(fs::path destination)
    : destination_(std::move(destination)), staging_(destination_ / kStagingFolder) {
  const std::string name = destination_.string();
  if (fs::exists(destination_) && !fs::is_directory(destination_))
    throw Error("{} is a file, but a package is a folder", name);
  std::error_code failure;
  created_ = fs::create_directories(destination_, failure);
  if (failure) throw Error("cannot create {}: {}", name, failure.message());

  lock_ = Descriptor(::open(destination_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    throw Error("another hexlm is writing {}", name).with_hint("wait for it, or choose another folder.");
  }
  if (Package::is_at(destination_)) {
    before_ = Package(destination_).manifest();
    if (before_->in_deliveries)
      throw Error("{} was written by `deploy`, and takes nothing more", name)
          .with_hint("use the package that it was made from.");
  } else if (has_foreign_files(destination_)) {
    throw Error("{} is not a package and not empty, so nothing is written into it", name)
        .with_hint("give -o a new folder.");
  }
  fs::remove_all(destination_ / kArrivalFolder);  // by now it holds no file
  fs::remove_all(staging_);
  fs::create_directory(staging_, failure);
  if (failure) throw Error("cannot write in {}: {}", name, failure.message());
}

PackageWriter::~PackageWriter() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
  if (has_journal_ && std::uncaught_exceptions() == 0) fs::remove_all(destination_ / kJournalFolder, ignored);
  if (created_) fs::remove(destination_, ignored);  // only if it is empty
}

fs::path PackageWriter::claim_journal_folder() {
  has_journal_ = true;
  return destination_ / kJournalFolder;
}

fs::path PackageWriter::file(const std::string& name) const {
  fs::create_directories((staging_ / name).parent_path());
  return staging_ / name;
}

void PackageWriter::commit(const Provenance& source, Reporter& reporter) {
  const Files fresh = hash_files(staging_);
  const Files before = before_ ? before_->files : Files();
  Manifest manifest{without_paths(source), files_that_stay(before, fresh, destination_, drops_draft_)};
  manifest.files.insert(fresh.begin(), fresh.end());
  for (const Component component : {Component::Text, Component::Vision, Component::Draft}) {
    const std::string name = component_file(component, kGraphFile);
    const fs::path path = (fresh.contains(name) ? staging_ : destination_) / name;
    if (manifest.files.contains(name)) manifest.needs.merge(needs_of(parse_graph(read_file(path), path.string())));
  }
  reporter.check_cancelled();

  remember_origin(manifest, source);
  write_file(staging_ / kManifestFile, format_document(manifest));
  fs::rename(staging_, destination_ / kArrivalFolder);
  finish_arrival(destination_);
  for (const auto& entry : before) {
    if (manifest.files.contains(entry.first)) continue;
    const fs::path path = entry.first;
    const std::string soc = path.parent_path().filename().string();
    if (path.filename() == kProgramFile)
      reporter.note(fmt::format("removed the build for {}, which was damaged, or of other weights or ranges", soc));
    if (path == component_file(Component::Draft, kGraphFile))
      reporter.note("removed the draft model, since --draft-model names none");
    if (path.filename() == component_file(Component::Draft, kProgramFile) &&
        manifest.files.contains(build_file(soc, kProgramFile)))
      reporter.note(fmt::format("removed the earlier draft model's build for {}", soc));
  }
}

}  // namespace hexlm
