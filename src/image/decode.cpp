#include "image/image.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "image/codecs.hpp"

namespace hexlm {
namespace {

[[noreturn]] void refuse_format(std::string_view file) {
  const auto has = [&](size_t offset, std::string_view mark) {
    return file.substr(std::min(offset, file.size())).starts_with(mark);
  };
  if (file.empty()) throw Error("the file is empty");
  const char* kind = has(4, "ftypavi")                                          ? "AVIF"
                     : has(4, "ftyphe") || has(4, "ftypmi") || has(4, "ftypms") ? "HEIC"
                     : has(0, "GIF8")                                           ? "GIF"
                     : has(0, "BM")                                             ? "BMP"
                     : has(0, "II*") || has(0, {"MM\0*", 4})                    ? "TIFF"
                                                                                : nullptr;
  if (kind == nullptr) throw Error("this is no JPEG, PNG or WebP image");
  throw Error("this image is {}, but only JPEG, PNG and WebP are read", kind).with_hint("save it as JPEG or PNG.");
}

}  // namespace

Image decode_image(std::string_view file) {
  const bool is_webp = file.starts_with("RIFF") && file.find("WEBP") == 8;
  const auto decode = file.starts_with("\xFF\xD8")  ? decode_jpeg
                      : file.starts_with("\x89PNG") ? decode_png
                      : is_webp                     ? decode_webp
                                                    : nullptr;
  if (decode == nullptr) refuse_format(file);
  StoredImage stored = decode(file);
  return upright(std::move(stored.image), orientation_of(stored.exif, stored.xmp));
}

Image read_image(const fs::path& path) {
  const std::string file = read_file(path, kMaxImageFileBytes);
  return within(path.string(), [&] { return decode_image(file); });
}

bool has_image_suffix(const fs::path& path) {
  static constexpr std::array<std::string_view, 7> kSuffixes = {".jpg",  ".jpeg", ".png", ".webp",
                                                                ".heic", ".heif", ".avif"};
  std::string suffix = path.extension().string();
  std::ranges::transform(suffix, suffix.begin(), [](unsigned char letter) { return std::tolower(letter); });
  return std::ranges::count(kSuffixes, suffix) > 0;
}

}  // namespace hexlm
