#pragma once

#include <functional>

#include "npu/device.hpp"
#include "npu/program.hpp"

namespace hexlm {

/// A sequence's buffers, in memory that the device reads in place. A DSP maps a whole allocation for any buffer in it,
/// so each binary's own buffers lie together.
class ProgramMemory {
 public:
  using Allocator = std::function<Buffer(size_t bytes)>;

  /// Its states hold at most `length` rows. The program must outlive it.
  ProgramMemory(const Program& program, int length, const Allocator& allocate);

  int length() const { return length_; }

  /// Of the allocations in which the binary's buffers lie.
  size_t mapped_bytes(int binary) const;

  const ProgramBuffer& operator[](BufferId id) const { return buffers_[id]; }

  Port port(const Binding& binding) const {
    return {buffers_[binding.buffer].name, rows(binding.buffer, 0, binding.rows)};
  }

  std::span<std::byte> whole(BufferId id) const { return places_[id]; }

  /// Where a row of the sequence lies in a ring.
  int place_in(BufferId ring, int row) const { return row % buffers_[ring].rows; }

  /// Throws if the buffer is too short.
  std::span<std::byte> rows(BufferId id, int first, int count) const;

  void write(BufferId id, int row, std::span<const float> values) const {
    buffers_[id].encoding.encode(values, rows(id, row, 1).data());
  }
  void read(BufferId id, int row, std::span<float> values) const {
    buffers_[id].encoding.decode(rows(id, row, 1).data(), values);
  }
  void copy(BufferId from, int from_row, BufferId to, int to_row) const {
    std::ranges::copy(rows(from, from_row, 1), rows(to, to_row, 1).begin());
  }

 private:
  const std::vector<ProgramBuffer>& buffers_;
  int length_;
  std::multimap<int, Buffer> arenas_;  // by binary
  std::vector<std::span<std::byte>> places_;
};

}  // namespace hexlm
