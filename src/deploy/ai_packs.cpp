#include "deploy/ai_packs.hpp"

#include <nlohmann/json.hpp>

#include "base/error.hpp"
#include "base/json.hpp"
#include "base/strings.hpp"
#include "deploy/deploy.hpp"

namespace hexlm::deploy {
namespace {

// Play counts compressed sizes, but weights hardly compress.
constexpr uint64_t kMostDeviceBytes = 3'800'000'000;  // of its 4 GB for one device, 200 MB are left to the app
constexpr size_t kMostPacks = 100;
constexpr size_t kListBytes = 8192;  // for the list of packs, and what splitting adds to the manifest

constexpr const char* kAssets = "src/main/assets";
constexpr const char* kPackList = "packs.json";
constexpr const char* kOtherDevices = "other";

/// Of a safetensors file with that tensor, and at most.
uint64_t stored_bytes(const std::string& name, const Tensor& tensor) {
  constexpr uint64_t kEntryBytes = 256;
  return tensor.data.size() + name.size() + kEntryBytes;
}

std::string targeting_config(const std::vector<const Soc*>& socs) {
  std::string text = "<config:device-targeting-config xmlns:config=\"http://schemas.android.com/apk/config\">\n";
  for (const Soc* soc : socs) {
    text += fmt::format("  <config:device-group name=\"{}\">\n", soc->name);
    for (const std::string_view number : soc->part_numbers()) {
      for (const char* variant : {"", "P"}) {
        for (const char* maker : {"Qualcomm", "QTI"}) {
          text += fmt::format(
              "    <config:device-selector><config:system-on-chip manufacturer=\"{}\" model=\"{}{}\"/>"
              "</config:device-selector>\n",
              maker, number, variant);
        }
      }
    }
    text += "  </config:device-group>\n";
  }
  return text + "</config:device-targeting-config>\n";
}

std::string build_script(const Pack& pack) {
  return fmt::format(R"(plugins {{ id("com.android.ai-pack") }}

aiPack {{
    packName = "{}"
    // A pack that comes with the app stays inside an APK, from which hexlm cannot map its files.
    dynamicDelivery {{ deliveryType = "on-demand" }}
}}
)",
                     pack.name);
}

class Packer {
 public:
  Packer(const Package& package, const PackOptions& options, Reporter& reporter)
      : package_(package), options_(options), reporter_(reporter), manifest_(deployed_manifest(package)) {
    check_device_sizes();
    packs_.push_back(
        {fmt::format("{}_{}", options.name, kCommonPart), kCommonPart, format_document(manifest_).size() + kListBytes});
    for (const Component component : {Component::Text, Component::Vision, Component::Draft}) split_weights(component);
    for (const auto& [name, record] : manifest_.files) place(name, record.bytes);
    std::ranges::stable_sort(packs_, {},
                             [](const Pack& pack) { return std::pair(pack.part != kCommonPart, pack.part); });
    if (packs_.size() > kMostPacks)
      throw Error("that would be {} packs, but Play takes {}", packs_.size(), kMostPacks)
          .with_hint("raise --pack-bytes, or deliver builds for fewer SoCs.");
  }

  const std::vector<Pack>& packs() const { return packs_; }

  void write(const fs::path& folder) {
    Json names;
    Progress progress(reporter_, "copying", std::ssize(manifest_.files));
    for (const Pack& pack : packs_) {
      names[pack.part].push_back(pack.name);
      const fs::path assets = prepare(pack, folder / pack.name / kAssets);
      for (const std::string& name : pack.files) {
        write_one(name, assets / name);
        progress.advance();
      }
    }
    const fs::path common = folder / packs_.front().name / kAssets / packs_.front().name;
    write_file(common / kManifestFile, format_document(manifest_));
    for (const fs::path& place : {common, folder}) write_file(place / kPackList, format_json(names) + "\n");
    write_file(folder / kTargetingFile, targeting_config(package_.socs()));
  }

 private:
  void check_device_sizes() {
    std::map<std::string, uint64_t> sizes = part_sizes(package_);
    for (const auto& [part, bytes] : sizes) {
      if (part == kCommonPart || sizes[kCommonPart] + bytes <= kMostDeviceBytes) continue;
      throw Error("the parts \"{}\" and \"{}\" have {}, but Play leaves {} for one device", kCommonPart, part,
                  format_bytes(sizes[kCommonPart] + bytes), format_bytes(kMostDeviceBytes))
          .with_hint("take a smaller model, or leave out --ai-packs and serve the parts yourself.");
    }
    for (const Soc* soc : package_.socs()) {
      if (sizes[kCommonPart] + sizes[kCpuPart] + sizes[std::string(soc->name)] > kMostDeviceBytes)
        without_cpu_.emplace_back(soc->name);
    }
    if (without_cpu_.empty()) return;
    reporter_.note(
        fmt::format("Play's limit for one device leaves no room for the CPU's weights on {}. If the NPU "
                    "fails there, the model cannot run",
                    format_list(without_cpu_)));
  }

  void split_weights(Component component) {
    const auto whole = manifest_.files.find(component_file(component, kWeightsFile));
    if (whole == manifest_.files.end() || whole->second.bytes <= uint64_t(options_.pack_bytes)) return;
    const TensorMap tensors = read_safetensors(package_.file(whole->first));
    manifest_.files.erase(whole);
    int piece = 0;
    for (const auto& [name, tensor] : tensors) {
      const auto file = [&] { return component_file(component, weights_file(piece)); };
      const uint64_t bytes = stored_bytes(name, tensor);
      if (pieces_.contains(file()) && manifest_.files[file()].bytes + bytes > uint64_t(options_.pack_bytes)) ++piece;
      manifest_.files[file()].bytes += bytes;
      pieces_[file()][name] = tensor;
    }
  }

  /// The app reads the common part to learn which others it needs, so that must be one pack.
  void place(const std::string& file, uint64_t bytes) {
    const std::string part = part_of(file);
    const auto most = static_cast<uint64_t>(options_.pack_bytes);
    auto pack = std::ranges::find_if(packs_, [&](const Pack& open) {
      return open.part == part && (part == kCommonPart || open.bytes + bytes <= most);
    });
    if (pack == packs_.end()) {
      const auto number = std::ranges::count(packs_, part, &Pack::part) + 1;
      pack = packs_.insert(packs_.end(), {fmt::format("{}_{}_{}", options_.name, part, number), part});
    }
    pack->files.push_back(file);
    if ((pack->bytes += bytes) <= most) return;
    throw Error("{} cannot be split, and has more than the {} of a pack",
                part == kCommonPart ? "the common part" : file, format_bytes(most))
        .with_hint("{}", file.ends_with(".bin") ? "compile with a lower --shard-bytes."
                         : options_.pack_bytes < kMostPackBytes
                             ? "raise --pack-bytes, if it can be."
                             : "leave out --ai-packs, and serve the parts yourself.");
  }

  /// Returns the folder for the pack's files. Play gives a device the one folder whose name ends with its group, and
  /// takes that ending off.
  fs::path prepare(const Pack& pack, const fs::path& assets) const {
    const auto for_group = [&](const std::string& group) { return assets / (pack.name + "#group_" + group); };
    if (pack.part == kCommonPart || (pack.part == kCpuPart && without_cpu_.empty())) return assets / pack.name;
    const bool is_cpu = pack.part == kCpuPart;
    for (const std::string& group : is_cpu ? without_cpu_ : std::vector<std::string>{kOtherDevices}) {
      fs::create_directories(for_group(group));
      write_file(for_group(group) / withheld_file(pack.part), "This part is not delivered to this device.\n");
    }
    return for_group(is_cpu ? kOtherDevices : pack.part);
  }

  void write_one(const std::string& name, const fs::path& path) {
    fs::create_directories(path.parent_path());
    if (!pieces_.contains(name)) {
      fs::copy_file(package_.file(name), path);
      return;
    }
    write_safetensors(path, pieces_[name]);
    const Bytes written = map_file(path);
    manifest_.files[name] = {written.size(), hash_bytes(written.span())};
  }

  const Package& package_;
  const PackOptions& options_;
  Reporter& reporter_;
  Manifest manifest_;
  std::vector<std::string> without_cpu_;     // SoCs
  std::map<std::string, TensorMap> pieces_;  // of the CPU's weights, by their files
  std::vector<Pack> packs_;
};

bool is_pack_name(const std::string& name) {
  const auto is_plain = [](unsigned char letter) {
    return letter < 128 && (std::isalnum(letter) != 0 || letter == '_');
  };
  return !name.empty() && std::ranges::all_of(name, is_plain) && std::isalpha(name.front()) != 0;
}

void check_options(const PackOptions& options) {
  if (!is_pack_name(options.name))
    throw Error("the name of AI packs must begin with a letter, and have only letters, digits and '_'")
        .with_kind(ErrorKind::Usage);
  if (options.pack_bytes > kMostPackBytes)
    throw Error("Play takes packs of at most {}", format_bytes(kMostPackBytes)).with_kind(ErrorKind::Usage);
}

/// Those that an earlier call has written there. Throws if they are another model's.
std::vector<std::string> earlier_packs(const fs::path& destination, const std::string& common) {
  const fs::path list = destination / kPackList;
  if (!fs::exists(list)) return {};
  const Json parts = parse_json(read_text(list), list.string());
  if (!parts.is_object() || parts.value(kCommonPart, Json()) != Json::array({common})) {
    throw Error("{} holds AI packs of another name, so nothing is written into it", destination.string())
        .with_hint("give each model a folder of its own.");
  }
  std::vector<std::string> names;
  for (const Json& packs : parts) {
    for (const Json& name : packs) {
      if (name.is_string() && is_pack_name(name)) names.push_back(name);
    }
  }
  return names;
}

}  // namespace

std::vector<Pack> write_ai_packs(const Package& package, const fs::path& destination, const PackOptions& options,
                                 Reporter& reporter) {
  check_options(options);
  const fs::path staging = destination / ".hexlm-partial";
  if (fs::exists(destination) && !fs::exists(destination / kPackList) && !fs::exists(staging) &&
      !(fs::is_directory(destination) && fs::is_empty(destination)))
    throw Error("{} holds no AI packs and is not empty, so nothing is written into it", destination.string())
        .with_hint("give --to a new folder.");
  Packer packer(package, options, reporter);
  const std::vector<std::string> earlier = earlier_packs(destination, packer.packs().front().name);
  if (options.is_dry_run) return packer.packs();
  package.check_hashes(package.socs(), reporter);
  fs::remove_all(staging);
  packer.write(staging);

  for (const std::string& name : earlier) fs::remove_all(destination / name / kAssets);
  for (const char* file : {kPackList, kTargetingFile}) fs::rename(staging / file, destination / file);
  for (const Pack& pack : packer.packs()) {
    const fs::path module = destination / pack.name;
    fs::create_directories((module / kAssets).parent_path());
    fs::rename(staging / pack.name / kAssets, module / kAssets);
    if (!fs::exists(module / "build.gradle.kts")) write_file(module / "build.gradle.kts", build_script(pack));
  }
  fs::remove_all(staging);
  return packer.packs();
}

}  // namespace hexlm::deploy
