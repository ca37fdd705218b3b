// Preloaded into hexlm, it kills the process just before one of the calls that change a folder's entries.
//
//   KILL_WITHIN  the folder; what is still being drafted in it does not count
//   KILL_AT      the number of the call, from 1
#include <dlfcn.h>

#include <csignal>
#include <cstdlib>
#include <string>
#include <string_view>

namespace {

void count_call(std::string_view path) {
  static int calls = 0;
  const char* folder = std::getenv("KILL_WITHIN");
  const char* fatal = std::getenv("KILL_AT");
  // Only the removal of a whole folder names files relative to it.
  if (folder == nullptr || fatal == nullptr || !(path.starts_with(folder) || !path.starts_with('/'))) return;
  const auto is_below = [&](std::string_view name) { return path.find(name) != std::string_view::npos; };
  const bool is_drafted = (is_below(".hexlm-partial/") || is_below(".hexlm-resume/")) && !is_below("manifest");
  if (!is_drafted && std::to_string(++calls) == fatal) std::raise(SIGKILL);
}

template <class... Arguments>
int pass_on(const char* name, const char* path, Arguments... arguments) {
  count_call(path);
  return reinterpret_cast<int (*)(Arguments...)>(::dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)
extern "C" {
int rename(const char* from, const char* to) noexcept { return pass_on("rename", to, from, to); }
int remove(const char* path) noexcept { return pass_on("remove", path, path); }
int unlink(const char* path) noexcept { return pass_on("unlink", path, path); }
int unlinkat(int folder, const char* path, int flags) noexcept {
  return pass_on("unlinkat", path, folder, path, flags);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
