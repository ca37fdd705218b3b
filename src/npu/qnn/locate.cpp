#include "npu/qnn/library.hpp"

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm::qnn {
namespace {

#if defined(__ANDROID__)
constexpr const char* kSdkFolder = "lib/aarch64-android";
#elif defined(__aarch64__)
constexpr const char* kSdkFolder = "lib/aarch64-oe-linux-gcc11.2";
#else
constexpr const char* kSdkFolder = "lib/x86_64-linux-clang";
#endif

#if defined(__ANDROID__)
constexpr const char* kWhereFrom = "an app needs the dependency qnn-runtime, useLegacyPackaging, and Hexlm.setUp.";
#else
constexpr const char* kWhereFrom =
    "`make qnn` brings them, or with pip the extra hexlm[qnn]; or name a QAIRT SDK or their folder with --qnn or "
    "HEXLM_QNN.";
#endif

std::vector<fs::path> places_to_look(const fs::path& given) {
  if (!given.empty()) return {given};
  if (const auto chosen = environment("HEXLM_QNN")) return {*chosen};
  std::error_code ignored;
  const fs::path program = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  std::vector<fs::path> places = {program, program.parent_path() / ".deps/qnn"};
  if (const auto sdk = environment("QNN_SDK_ROOT")) places.emplace_back(*sdk);
  return places;
}

}  // namespace

fs::path locate(const fs::path& given) {
  std::vector<std::string> tried;
  for (const fs::path& place : places_to_look(given)) {
    for (const fs::path& folder : {place, place / "onnxruntime_qnn", place / kSdkFolder}) {
      std::error_code ignored;
      if (fs::exists(folder / "libQnnHtp.so", ignored) && fs::exists(folder / "libQnnSystem.so", ignored)) {
        return fs::absolute(folder);
      }
    }
    tried.push_back(place.string());
  }
  throw Error("Qualcomm's libQnnHtp.so and libQnnSystem.so are not in {}", format_list(tried))
      .with_hint("{}", kWhereFrom);
}

}  // namespace hexlm::qnn
