#include "formats/stored.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"

namespace hexlm {

static_assert(std::endian::native == std::endian::little, "tensors are used in place, and files are little-endian");

void refuse_impostor(const Bytes& file, std::string_view source) {
  const std::string_view text = file.text();
  if (text.starts_with("version https://git-lfs")) {
    throw Error("{} is a Git LFS pointer, not the file itself", source).with_hint("run `git lfs pull` in its folder.");
  }
  if (text.starts_with("<!DOCTYPE") || text.starts_with("<!doctype") || text.starts_with("<html")) {
    throw Error("{} is a web page, not weights", source).with_hint("download the raw file, or give the hub id.");
  }
  if (text.starts_with("GGUF")) {
    throw Error("{} is a GGUF file", source).with_hint("start from the original checkpoint, in safetensors.");
  }
}

Bytes aligned_for(DType dtype, const Bytes& data) {
  return reinterpret_cast<uintptr_t>(data.data()) % size_of(dtype) == 0 ? data : Bytes::copy_of(data.span());
}

void check_extents(std::vector<Extent> extents, uint64_t file_size) {
  std::sort(extents.begin(), extents.end(), [](const Extent& a, const Extent& b) { return a.begin < b.begin; });
  const Extent* previous = nullptr;
  for (const Extent& extent : extents) {
    if (extent.begin > file_size || extent.size > file_size - extent.begin) {
      throw Error("the file is cut off: it ends after {} bytes, but {} needs {} bytes at offset {}", file_size,
                  extent.name, extent.size, extent.begin)
          .with_hint("download or copy it again.");
    }
    if (extent.size == 0) continue;
    if (previous != nullptr && extent.begin < previous->begin + previous->size) {
      throw Error("the data of {} overlaps that of {}", extent.name, previous->name);
    }
    previous = &extent;
  }
}

}  // namespace hexlm
