#include <webp/decode.h>
#include <webp/demux.h>

#include <memory>

#include "base/error.hpp"
#include "image/codecs.hpp"

namespace hexlm {

// Of an animation it gives the first frame.
StoredImage decode_webp(std::string_view file) {
  const WebPData data = {reinterpret_cast<const uint8_t*>(file.data()), file.size()};
  WebPDemuxState state = WEBP_DEMUX_PARSE_ERROR;
  const std::unique_ptr<WebPDemuxer, decltype(&WebPDemuxDelete)> parts(WebPDemuxPartial(&data, &state),
                                                                       WebPDemuxDelete);
  if (state == WEBP_DEMUX_PARSING_HEADER || state == WEBP_DEMUX_PARSED_HEADER)
    throw Error("the WebP image is cut off").with_hint("copy it again.");
  WebPIterator frame{};
  if (parts == nullptr || WebPDemuxGetFrame(parts.get(), 1, &frame) == 0) throw Error("the WebP image is damaged");

  const auto feature = [&](WebPFormatFeature which) { return static_cast<int>(WebPDemuxGetI(parts.get(), which)); };
  StoredImage stored{Image({feature(WEBP_FF_CANVAS_WIDTH), feature(WEBP_FF_CANVAS_HEIGHT)})};
  Image& image = stored.image;
  uint8_t* corner = image.at(frame.x_offset, frame.y_offset);
  if (WebPDecodeRGBInto(frame.fragment.bytes, frame.fragment.size, corner,
                        image.pixels.size() - (corner - image.pixels.data()),
                        image.size.width * Image::kChannels) == nullptr)
    throw Error("the WebP image's pixels are damaged");
  if (WebPChunkIterator exif{}; WebPDemuxGetChunk(parts.get(), "EXIF", 1, &exif) != 0)
    stored.exif.assign(exif.chunk.bytes, exif.chunk.bytes + exif.chunk.size);
  if (WebPChunkIterator xmp{}; WebPDemuxGetChunk(parts.get(), "XMP ", 1, &xmp) != 0)
    stored.xmp.assign(xmp.chunk.bytes, xmp.chunk.bytes + xmp.chunk.size);
  return stored;
}

}  // namespace hexlm
