#include "npu/memory.hpp"

#include "base/error.hpp"

namespace hexlm {
namespace {

constexpr int kSeveralBinaries = -1;

/// The buffers that only one binary uses, by that binary; and all others.
std::map<int, std::vector<BufferId>> group_by_binary(const Program& program) {
  std::vector<std::vector<int>> users(program.buffers.size());
  for (int binary = 0; binary < program.binaries; ++binary) {
    for (const BufferId id : program.buffers_of(binary)) users[id].push_back(binary);
  }
  std::map<int, std::vector<BufferId>> groups;
  for (BufferId id = 0; id < std::ssize(users); ++id)
    groups[users[id].size() == 1 ? users[id].front() : kSeveralBinaries].push_back(id);
  return groups;
}

}  // namespace

ProgramMemory::ProgramMemory(const Program& program, int length, const Allocator& allocate)
    : buffers_(program.buffers), length_(length), places_(buffers_.size()) {
  constexpr size_t kArenaBytes = 256'000'000;  // few descriptors, yet under the largest buffer that is known to work
  constexpr size_t kPage = 4096;
  std::vector<size_t> sizes;
  for (const ProgramBuffer& buffer : buffers_) sizes.push_back(buffer.rows * buffer.row_bytes());
  for (const std::vector<BufferId>& rings : program.states) {
    for (const BufferId id : rings) sizes[id] = std::min(sizes[id], length * buffers_[id].row_bytes());
  }
  for (const auto& [binary, ids] : group_by_binary(program)) {
    for (auto next = ids.begin(), end = next; next != ids.end();) {
      size_t total = 0;
      do {
        total += round_up(sizes[*end++], kPage);
      } while (end != ids.end() && total + sizes[*end] <= kArenaBytes);
      std::span<std::byte> left = arenas_.emplace(binary, allocate(total))->second.span();
      for (; next != end; ++next) {
        places_[*next] = left.first(sizes[*next]);
        left = left.subspan(round_up(sizes[*next], kPage));
      }
    }
  }
}

size_t ProgramMemory::mapped_bytes(int binary) const {
  size_t bytes = 0;
  for (const auto& [user, arena] : arenas_) bytes += user == binary || user == kSeveralBinaries ? arena.size() : 0;
  return bytes;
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
