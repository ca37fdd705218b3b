#include <array>
#include <csetjmp>
#include <cstdio>

// libjpeg's headers need those above, and this order.
#include <jpeglib.h>
//
#include <jerror.h>

#include "base/error.hpp"
#include "image/codecs.hpp"

namespace hexlm {
namespace {

/// libjpeg reports an error by not returning, and exceptions cannot cross it. So it jumps back into `guarded`.
class JpegReader {
 public:
  explicit JpegReader(std::string_view file) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = leave;
    errors_.emit_message = on_warning;
    guarded([&] {
      jpeg_create_decompress(&info_);
      jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(file.data()), file.size());
    });
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  StoredImage read() {
    guarded([&] {
      jpeg_save_markers(&info_, JPEG_APP0 + 1, UINT16_MAX);
      jpeg_read_header(&info_, TRUE);
    });
    StoredImage stored{Image({static_cast<int>(info_.image_width), static_cast<int>(info_.image_height)}),
                       segment(kExifMark), segment("http://ns.adobe.com/xap/1.0/")};
    const bool has_inks = info_.num_components == 4;
    info_.out_color_space = has_inks ? JCS_CMYK : JCS_RGB;
    guarded([&] { jpeg_start_decompress(&info_); });
    std::vector<uint8_t> inks(has_inks ? size_t{4} * info_.image_width : 0);
    for (int y = 0; y < stored.image.size.height; ++y) {
      JSAMPROW row = has_inks ? inks.data() : stored.image.at(0, y);
      guarded([&] { jpeg_read_scanlines(&info_, &row, 1); });
      for (size_t x = 0; x < inks.size() / 4; ++x) mix_inks(&inks[4 * x], stored.image.at(static_cast<int>(x), y));
    }
    return stored;
  }

 private:
  /// The action must own nothing that has a destructor.
  template <class Action>
  void guarded(const Action& action) {
    if (setjmp(way_out_) == 0) return action();  // NOLINT(cert-err52-cpp)
    if (errors_.msg_code == JWRN_JPEG_EOF) throw Error("the JPEG image is cut off").with_hint("copy it again.");
    std::array<char, JMSG_LENGTH_MAX> message{};
    errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), message.data());
    throw Error("the JPEG image cannot be read: {}", message.data());
  }

  [[noreturn]] static void leave(j_common_ptr info) {
    std::longjmp(static_cast<JpegReader*>(info->client_data)->way_out_, 1);  // NOLINT(cert-err52-cpp)
  }

  /// After these, libjpeg would go on and make pixels up.
  static void on_warning(j_common_ptr info, int level) {
    const int code = info->err->msg_code;
    if (level < 0 &&
        (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER || code == JWRN_HUFF_BAD_CODE || code == JWRN_MUST_RESYNC))
      leave(info);
  }

  /// The file holds the light that each ink lets through, as Adobe's programs write it.
  static void mix_inks(const uint8_t* cmyk, uint8_t* rgb) {
    for (int i = 0; i < Image::kChannels; ++i) rgb[i] = static_cast<uint8_t>((cmyk[i] * cmyk[3] + 127) / 255);
  }

  std::string segment(std::string_view mark) const {
    for (jpeg_saved_marker_ptr marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
      if (data.starts_with(mark)) return std::string(data);
    }
    return "";
  }

  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  std::jmp_buf way_out_{};
};

}  // namespace

StoredImage decode_jpeg(std::string_view file) { return JpegReader(file).read(); }

}  // namespace hexlm
