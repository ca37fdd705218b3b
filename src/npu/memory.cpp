#include "npu/memory.hpp"

#include <cstring>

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
    : buffers_(program.buffers), length_(length), places_(buffers_.size()), plane_rows_(buffers_.size()) {
  constexpr size_t kArenaBytes = 256'000'000;  // few descriptors, yet under the largest buffer that is known to work
  constexpr size_t kPage = 4096;
  std::vector<size_t> sizes;
  for (const ProgramBuffer& buffer : buffers_) sizes.push_back(buffer.bytes());
  for (const std::vector<BufferId>& rings : program.states) {
    for (const BufferId id : rings)
      sizes[id] = std::min(sizes[id], length * buffers_[id].row_bytes() * buffers_[id].planes());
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

int ProgramMemory::most_rows(BufferId id) const {
  return static_cast<int>(places_[id].size() / buffers_[id].planes() / buffers_[id].row_bytes());
}

void ProgramMemory::space_planes(BufferId id, int rows) {
  const int before = std::exchange(plane_rows_[id], rows);
  const int planes = buffers_[id].planes();
  const size_t row_bytes = buffers_[id].row_bytes();
  for (int turn = 1; rows != before && turn < planes; ++turn) {
    const size_t plane = rows < before ? turn : planes - turn;  // so that none lands on one that has yet to move
    std::memmove(&places_[id][plane * rows * row_bytes], &places_[id][plane * before * row_bytes],
                 std::min(rows, before) * row_bytes);
  }
}

Port ProgramMemory::port(const Binding& binding) {
  if (binding.rows <= most_rows(binding.buffer)) space_planes(binding.buffer, binding.rows);
  const std::span first = rows(binding.buffer, 0, binding.rows);
  return {buffers_[binding.buffer].name, {first.data(), first.size() * buffers_[binding.buffer].planes()}};
}

std::span<std::byte> ProgramMemory::rows(BufferId id, int first, int count, int plane) {
  if (first + count > most_rows(id)) {
    throw Error("the program needs {} rows of its buffer {}, which has {}", first + count, buffers_[id].name,
                most_rows(id));
  }
  if (first + count > plane_rows_[id]) space_planes(id, most_rows(id));
  const size_t row_bytes = buffers_[id].row_bytes();
  return places_[id].subspan((static_cast<size_t>(plane) * plane_rows_[id] + first) * row_bytes, count * row_bytes);
}

void ProgramMemory::write(BufferId id, int row, std::span<const float> values) {
  const ProgramBuffer& buffer = buffers_[id];
  for (int plane = 0; plane < buffer.planes(); ++plane)
    buffer.encoding_of(plane).encode(plane_in(values, plane, buffer.planes()), rows(id, row, 1, plane).data());
}

void ProgramMemory::read(BufferId id, int row, std::span<float> values) {
  const ProgramBuffer& buffer = buffers_[id];
  for (int plane = 0; plane < buffer.planes(); ++plane)
    buffer.encoding_of(plane).decode(rows(id, row, 1, plane).data(), plane_in(values, plane, buffer.planes()));
}

void ProgramMemory::copy(BufferId from, int from_row, BufferId to, int to_row) {
  for (int plane = 0; plane < buffers_[from].planes(); ++plane)
    std::ranges::copy(rows(from, from_row, 1, plane), rows(to, to_row, 1, plane).begin());
}

}  // namespace hexlm
