#include "base/bytes.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {

Bytes Bytes::copy_of(std::span<const std::byte> source) {
  Buffer buffer(source.size());
  std::ranges::copy(source, buffer.data());
  return std::move(buffer).freeze();
}

Bytes Bytes::slice(size_t offset, size_t size) const {
  if (offset > size_ || size > size_ - offset) {
    throw Error("{} bytes are wanted at offset {}, but there are only {} in all", size, offset, size_);
  }
  return {{data_, data_.get() + offset}, size};
}

Buffer::Buffer(size_t size) : size_(size) {
  // calloc leaves fresh pages untouched, where an aligned allocation would have to be cleared by hand.
  void* block = size <= PTRDIFF_MAX - kAlignment ? std::calloc(size + kAlignment, 1) : nullptr;
  if (block == nullptr) throw Error("out of memory: cannot allocate {}", format_bytes(size));
  const std::shared_ptr<void> owner(block, std::free);
  size_t space = size + kAlignment;
  data_ = {owner, static_cast<std::byte*>(std::align(kAlignment, size, block, space))};
}

}  // namespace hexlm
