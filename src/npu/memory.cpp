#include "npu/memory.hpp"

#include "base/error.hpp"

namespace hexlm {

ProgramMemory::ProgramMemory(const Program& program, int length, Device& device) : buffers_(program.buffers) {
  constexpr size_t kArenaBytes = 256'000'000;  // few descriptors, yet under the largest buffer that is known to work
  constexpr size_t kPage = 4096;
  std::vector<size_t> sizes;
  for (const ProgramBuffer& buffer : buffers_) sizes.push_back(buffer.rows * buffer.row_bytes());
  for (const std::vector<BufferId>& rings : program.states) {
    for (const BufferId id : rings) sizes[id] = std::min(sizes[id], length * buffers_[id].row_bytes());
  }
  while (places_.size() < sizes.size()) {
    size_t end = places_.size();
    size_t total = 0;
    do {
      total += round_up(sizes[end++], kPage);
    } while (end < sizes.size() && total + sizes[end] <= kArenaBytes);
    std::span<std::byte> left = arenas_.emplace_back(device.allocate(total)).span();
    while (places_.size() < end) {
      places_.push_back(left.first(sizes[places_.size()]));
      left = left.subspan(round_up(places_.back().size(), kPage));
    }
  }
}

std::span<std::byte> ProgramMemory::rows(BufferId id, int first, int count) const {
  const size_t row_bytes = buffers_[id].row_bytes();
  if ((first + count) * row_bytes > places_[id].size()) {
    throw Error("the program needs {} rows of its buffer {}, which has {}", first + count, buffers_[id].name,
                places_[id].size() / row_bytes);
  }
  return places_[id].subspan(first * row_bytes, count * row_bytes);
}

}  // namespace hexlm
