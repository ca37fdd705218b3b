#include "deploy/device.hpp"

#include <sstream>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm::deploy {
namespace {

constexpr uint64_t kOldestAndroid = 31;  // as in CMakePresets.json
constexpr const char* kMarks = ".hexlm-pushed";

uint64_t number_in(const std::string& text) { return std::strtoull(text.c_str(), nullptr, 10); }

}  // namespace

DeviceFacts ask_device(const Adb& adb) {
  std::map<std::string, std::string> said;
  for (const std::string& line :
       lines_of(adb.run("exec 2>/dev/null; echo machine=$(uname -m); echo android=$(getprop ro.build.version.sdk); "
                        "echo model=$(getprop ro.soc.model); "
                        "echo product=$(getprop ro.product.manufacturer) $(getprop ro.product.model); "
                        "echo board=$(cat /sys/devices/soc0/machine); echo page=$(getconf PAGESIZE); "
                        "echo memory=$(grep MemTotal /proc/meminfo | tr -cd 0-9)"))) {
    said[line.substr(0, line.find('='))] = line.substr(line.find('=') + 1);
  }
  if (said["machine"] != "aarch64")
    throw Error("{} is a machine of the kind \"{}\", but hexlm's runtime needs aarch64", adb.serial(), said["machine"]);
  if (!said["android"].empty() && number_in(said["android"]) < kOldestAndroid)
    throw Error("{} has Android's API level {}, but hexlm's runtime needs {}", adb.serial(), said["android"],
                kOldestAndroid);
  DeviceFacts facts = {.platform = said["android"].empty() ? Platform::Linux : Platform::Android,
                       .soc_name = said["model"].empty() ? said["board"] : said["model"],
                       .memory_bytes = 1024 * number_in(said["memory"]),
                       .page_bytes = number_in(said["page"]),
                       .product = said["product"],
                       .api_level = number_in(said["android"])};
  std::istringstream words(facts.soc_name);  // a board may name its maker too
  for (std::string word; facts.soc == nullptr && words >> word;) facts.soc = soc_named(word);
  return facts;
}

uint64_t free_bytes(const Adb& adb, const std::string& folder) {
  const std::string table = adb.run(
      fmt::format(R"sh(d={}; while [ ! -d "$d" ]; do d=$(dirname "$d"); done; df -Pk "$d")sh", shell_quoted(folder)));
  std::istringstream row(table.substr(table.find('\n') + 1));
  std::string skipped;
  uint64_t kilobytes = 0;
  if (row >> skipped >> skipped >> skipped >> kilobytes) return 1024 * kilobytes;
  throw Error("on {}, `df` says what cannot be read: {}", adb.serial(), table);
}

DeviceFolder::DeviceFolder(const Adb& adb, std::string path) : path_(std::move(path)) {
  const std::string listing = adb.run(fmt::format(
      R"sh(cd {} 2>/dev/null || exit 0; for m in {}/*; do [ -f "$m" ] && read -r h n <"$m" && [ -f "$n" ] && printf '%s %s %s\n' "$h" $(stat -c %s "$n") "$n"; done; true)sh",
      shell_quoted(path_), kMarks));
  for (const std::string& line : lines_of(listing)) {
    std::istringstream words(line);
    Entry entry;
    if (std::string name; words >> entry.hash >> entry.bytes >> std::ws && std::getline(words, name))
      files_[name] = entry;
  }
}

std::string DeviceFolder::mark_of(const std::string& name) const {
  return shell_quoted(fmt::format("{}/{}/{}", path_, kMarks, hash_text(name)));
}

std::string DeviceFolder::removing(const std::string& name) const {
  return fmt::format("rm -f {} {}", mark_of(name), shell_quoted(place_of(name)));
}

std::string DeviceFolder::removing_partial() const { return "rm -f " + shell_quoted(partial()); }

std::string DeviceFolder::preparing(const std::string& name) const {
  return fmt::format("mkdir -p {} {}", shell_quoted(place_of(kMarks)),
                     shell_quoted(fs::path(place_of(name)).parent_path().string()));
}

std::string DeviceFolder::finishing(const std::string& name, const std::string& hash, bool is_program) const {
  return fmt::format(R"(chmod {} {} && mv {} {} && printf '%s\n' {} >{})", is_program ? 755 : 644,
                     shell_quoted(partial()), shell_quoted(partial()), shell_quoted(place_of(name)),
                     shell_quoted(hash + " " + name), mark_of(name));
}

std::string DeviceFolder::forgetting_all() const {
  return fmt::format(R"sh(for m in {}/*; do read -r h n <"$m" && printf 'unknown %s\n' "$n" >"$m"; done)sh",
                     shell_quoted(place_of(kMarks)));
}

}  // namespace hexlm::deploy
