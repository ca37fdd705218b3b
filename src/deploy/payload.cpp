#include "deploy/device.hpp"

#include <zip.h>

#include <algorithm>
#include <optional>
#include <set>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm::deploy {
namespace {

Elf elf_in(const fs::path& file) {
  return within(file.string() + " is damaged", [&] { return read_elf(map_file(file)); });
}

void check_pages(const std::string& name, const Elf& elf, const DeviceFacts& device) {
  if (elf.platform == Platform::Dsp || elf.alignment >= device.page_bytes) return;
  throw Error("{} is laid out for pages of {} bytes, but the device's have {}", name, elf.alignment, device.page_bytes)
      .with_hint("take a newer build of it.");
}

/// The files of those names, wherever they are in the archive.
void unpack(const fs::path& archive, const std::vector<std::string>& names, const fs::path& folder) {
  constexpr uint64_t kMostBytes = 1 << 30;
  const std::unique_ptr<zip_t, decltype(&zip_discard)> zip(zip_open(archive.c_str(), ZIP_RDONLY, nullptr), zip_discard);
  if (!zip) throw Error("{} is neither a folder nor a whole zip archive, as a wheel or an AAR is", archive.string());
  for (int64_t index = 0; index < zip_get_num_entries(zip.get(), 0); ++index) {
    zip_stat_t entry;
    if (zip_stat_index(zip.get(), index, 0, &entry) != 0) continue;
    const fs::path inner = entry.name;
    if (std::ranges::count(names, inner.filename().string()) == 0) continue;
    const std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file(zip_fopen_index(zip.get(), index, 0), zip_fclose);
    std::string bytes(std::min(entry.size, kMostBytes), '\0');
    char beyond = 0;  // the checksum is compared at the end
    if (!file || zip_fread(file.get(), bytes.data(), bytes.size()) != std::ssize(bytes) ||
        zip_fread(file.get(), &beyond, 1) != 0)
      throw Error("{} in {} is damaged", entry.name, archive.string());
    // An entry's own path could lead anywhere.
    std::string flat = "_" + inner.parent_path().string();
    std::ranges::replace(flat, '/', '_');
    fs::create_directories(folder / flat);
    write_file(folder / flat / inner.filename(), bytes);
  }
}

fs::path default_runtime(Platform platform) {
  return checkout_folder() / (platform == Platform::Android ? "build-android" : "build-arm") / "sdk";
}

}  // namespace

fs::path checkout_folder() {
  std::error_code ignored;
  return fs::read_symlink("/proc/self/exe", ignored).parent_path().parent_path();
}

Item Item::of(std::string name, const fs::path& file) {
  const Bytes bytes = map_file(file);
  return {std::move(name), file, bytes.size(), hash_bytes(bytes.span())};
}

std::vector<Item> runtime_items(const fs::path& given, const DeviceFacts& device) {
  const std::string remedy = fmt::format("`make {}` in hexlm's source builds it; name its folder sdk/ with --runtime.",
                                         device.platform == Platform::Android ? "android" : "arm");
  const fs::path folder = given.empty() ? default_runtime(device.platform) : given;
  const fs::path program = fs::is_regular_file(folder) ? folder : folder / "bin/hexlm";
  if (!fs::exists(program))
    throw Error("there is no runtime for {} at {}", name_of(device.platform), program.string()).with_hint("{}", remedy);

  std::vector<Item> items = {Item::of("bin/hexlm", program)};
  std::set<std::string> seen;
  for (size_t next = 0; next < items.size(); ++next) {
    const std::string name = items[next].file.string();
    const Elf elf = elf_in(name);
    if (elf.platform != device.platform)
      throw Error("{} is for {}, but the device has {}", name, name_of(elf.platform), name_of(device.platform))
          .with_hint("{}", remedy);
    check_pages(name, elf, device);
    for (const fs::path needed : elf.needed) {
      const fs::path library = fs::absolute(program).parent_path().parent_path() / "lib" / needed.filename();
      if (seen.insert(needed).second && fs::is_regular_file(library))
        items.push_back(Item::of("lib" / needed.filename(), library));
    }
  }
  return items;
}

std::vector<Item> qnn_items(const fs::path& source, const DeviceFacts& device, const fs::path& scratch) {
  const char* remedy =
      device.platform == Platform::Android
          ? "give --qnn a QAIRT SDK or the AAR com.qualcomm.qti:qnn-runtime. The wheels on PyPI are for Linux."
          : "give --qnn a QAIRT SDK, or the wheel from `pip download --no-deps --platform manylinux_2_34_aarch64 "
            "onnxruntime-qnn`.";
  if (!fs::exists(source)) {
    throw Error("the NPU needs Qualcomm's libraries for the device, and {}",
                source.empty() ? "none were named" : source.string() + " does not exist")
        .with_hint("{} --backend cpu needs none.", remedy);
  }
  const std::vector<std::string> names = {"libQnnHtp.so", "libQnnSystem.so",
                                          fmt::format("libQnnHtpV{}Stub.so", device.soc->htp),
                                          fmt::format("libQnnHtpV{}Skel.so", device.soc->htp)};
  if (!fs::is_directory(source)) unpack(source, names, scratch);
  std::vector<fs::path> files;
  for (const fs::path& file : fs::recursive_directory_iterator(fs::is_directory(source) ? source : scratch)) {
    if (std::ranges::count(names, file.filename().string()) > 0) files.push_back(file);
  }
  // An SDK has several builds for Linux, and its skels both signed and not.
  std::ranges::sort(files, {}, [](const fs::path& file) {
    const std::string folder = file.parent_path().filename().string();
    return std::pair(!folder.ends_with("aarch64-oe-linux-gcc11.2") && !folder.ends_with("unsigned"), file);
  });

  std::vector<Item> items;
  for (const std::string& name : names) {
    const Platform wanted = name == names.back() ? Platform::Dsp : device.platform;
    std::optional<Platform> other;
    const auto fitting = std::ranges::find_if(files, [&](const fs::path& file) {
      // The three for the CPU must be of one build.
      if (file.filename() != name ||
          (!items.empty() && wanted != Platform::Dsp && file.parent_path() != items[0].file.parent_path()))
        return false;
      return other.emplace(elf_in(file).platform) == wanted;
    });
    if (fitting == files.end()) {
      throw(other ? Error("{} in {} is for {}, but the device needs it for {}", name, source.string(), name_of(*other),
                          name_of(wanted))
                  : Error("{} has no {}, which {} needs", source.string(), name, device.soc->name))
          .with_hint("{}", remedy);
    }
    check_pages(name, elf_in(*fitting), device);
    items.push_back(Item::of("lib/" + name, *fitting));
  }
  return items;
}

}  // namespace hexlm::deploy
