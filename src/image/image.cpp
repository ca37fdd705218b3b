#include "image/image.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace hexlm {

Image::Image(Extent2D extent) : size(extent) {
  if (size.width < 1 || size.height < 1) throw Error("an image cannot have {} x {} pixels", size.width, size.height);
  if (size.area() > kMostPixels) {
    throw Error("the image has {} x {} pixels, but the limit is {} million", size.width, size.height,
                kMostPixels / 1'000'000)
        .with_hint("scale it down first.");
  }
  pixels.resize(size.area() * kChannels);
}

Image Image::crop(int left, int top, Extent2D extent) const {
  Image part(extent);
  for (int y = 0; y < extent.height; ++y) std::copy_n(at(left, top + y), extent.width * kChannels, part.at(0, y));
  return part;
}

Image Image::from_tensor(const Tensor& tensor) {
  const Shape& shape = tensor.shape;
  if (tensor.dtype != DType::U8 || shape.size() != 3 || shape[2] != kChannels || std::ranges::max(shape) > INT32_MAX)
    throw Error("{} of {} is no image", format_shape(shape), name_of(tensor.dtype));
  Image image({static_cast<int>(shape[1]), static_cast<int>(shape[0])});
  image.pixels = values_of<uint8_t>(tensor);
  return image;
}

Tensor Image::to_tensor() const { return Tensor::copy_of(DType::U8, {size.height, size.width, kChannels}, pixels); }

}  // namespace hexlm
