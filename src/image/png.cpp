#include <png.h>
#include <cstring>

#include <array>
#include <csetjmp>
#include <span>
#include <sstream>

#include "base/error.hpp"
#include "image/codecs.hpp"

namespace hexlm {
namespace {

/// As ImageMagick writes one: a name, a size, and lines of hexadecimal digits.
std::string read_raw_profile(const char* text) {
  std::istringstream words(text);
  std::string bytes;
  std::string line;
  words >> line >> line;
  while (words >> line) {
    for (size_t at = 0; at + 1 < line.size(); at += 2)
      bytes += static_cast<char>(std::strtol(line.substr(at, 2).c_str(), nullptr, 16));
  }
  return bytes;
}

/// Like libjpeg, libpng leaves by a jump.
class PngReader {
 public:
  explicit PngReader(std::string_view file)
      : left_(file),
        png_(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, [](png_structp, png_const_charp) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  StoredImage read() {
    if (info_ == nullptr) throw std::bad_alloc();
    int passes = 0;
    guarded([&] {
      png_set_read_fn(png_, this, on_read);
      png_set_user_limits(png_, INT32_MAX, INT32_MAX);  // Image has the limit, and the better message
      png_read_info(png_, info_);
      png_set_expand(png_);
      png_set_strip_16(png_);
      png_set_strip_alpha(png_);
      png_set_gray_to_rgb(png_);
      passes = png_set_interlace_handling(png_);
    });
    StoredImage stored{Image(
        {static_cast<int>(png_get_image_width(png_, info_)), static_cast<int>(png_get_image_height(png_, info_))})};
    png_bytep exif = nullptr;
    png_uint_32 exif_bytes = 0;
    guarded([&] {
      png_read_update_info(png_, info_);
      for (int pass = 0; pass < passes; ++pass) {
        for (int y = 0; y < stored.image.size.height; ++y) png_read_row(png_, stored.image.at(0, y), nullptr);
      }
      png_read_end(png_, info_);  // EXIF data may follow the pixels
      png_get_eXIf_1(png_, info_, &exif_bytes, &exif);
    });
    stored.exif.assign(exif, exif + exif_bytes);
    png_textp texts = nullptr;
    const size_t count = png_get_text(png_, info_, &texts, nullptr);
    for (const png_text& text : std::span(texts, count)) {
      const std::string_view key = text.key;
      if (key == "XML:com.adobe.xmp") stored.xmp = text.text;
      if (key == "Raw profile type exif" && stored.exif.empty()) stored.exif = read_raw_profile(text.text);
    }
    return stored;
  }

 private:
  /// The action must own nothing that has a destructor.
  template <class Action>
  void guarded(const Action& action) {
    if (setjmp(png_jmpbuf(png_)) == 0) return action();  // NOLINT(cert-err52-cpp)
    if (is_cut_off_) throw Error("the PNG image is cut off").with_hint("copy it again.");
    throw Error("the PNG image cannot be read: {}", message_.data());
  }

  static void on_error(png_structp png, png_const_charp text) {
    auto& message = static_cast<PngReader*>(png_get_error_ptr(png))->message_;
    std::strncpy(message.data(), text, message.size() - 1);
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep out, size_t count) {
    PngReader& self = *static_cast<PngReader*>(png_get_io_ptr(png));
    self.is_cut_off_ = count > self.left_.size();
    if (self.is_cut_off_) png_longjmp(png, 1);
    self.left_.remove_prefix(self.left_.copy(reinterpret_cast<char*>(out), count));
  }

  std::string_view left_;
  bool is_cut_off_ = false;
  std::array<char, 200> message_{};
  png_structp png_;
  png_infop info_;
};

}  // namespace

StoredImage decode_png(std::string_view file) { return PngReader(file).read(); }

}  // namespace hexlm
