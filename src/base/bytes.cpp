#include "base/bytes.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm {

void FileUnmapper::operator()(std::byte* start) const { ::munmap(start, size); }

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

void Bytes::page_out() const {
  if (std::get_deleter<FileUnmapper>(data_) == nullptr) return;
  const size_t into_page = reinterpret_cast<uintptr_t>(data()) % ::sysconf(_SC_PAGESIZE);
  ::madvise(const_cast<std::byte*>(data() - into_page), into_page + size_, MADV_DONTNEED);
}

Buffer::Buffer(size_t size) : size_(size) {
  // calloc clears the memory that it recycles, which would touch every page of a KV cache that is still empty.
  constexpr size_t kSmallestMapping = size_t{1} << 20;
  if (size >= kSmallestMapping) {
    void* pages = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages != MAP_FAILED) data_ = {static_cast<std::byte*>(pages), [size](void* start) { ::munmap(start, size); }};
  } else if (void* block = std::calloc(size + kAlignment, 1)) {
    const std::shared_ptr<void> owner(block, std::free);
    size_t space = size + kAlignment;
    data_ = {owner, static_cast<std::byte*>(std::align(kAlignment, size, block, space))};
  }
  if (data_ == nullptr) throw Error("out of memory: cannot allocate {}", format_bytes(size));
}

}  // namespace hexlm
