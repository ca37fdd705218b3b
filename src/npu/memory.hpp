#pragma once

#include <functional>

#include "npu/device.hpp"
#include "npu/program.hpp"

namespace hexlm {

/// A sequence's buffers, in memory that the device reads in place. A DSP maps a whole allocation for any buffer in it,
/// so each binary's own buffers lie together.
///
/// A graph takes a buffer's planes with no gaps between them. So they move when a graph of another length comes.
class ProgramMemory {
 public:
  using Allocator = std::function<Buffer(size_t bytes)>;

  /// Its states hold at most `length` rows. The program must outlive it.
  ProgramMemory(const Program& program, int length, const Allocator& allocate);

  int length() const { return length_; }

  /// Of the allocations in which the binary's buffers lie.
  size_t mapped_bytes(int binary) const;

  const ProgramBuffer& operator[](BufferId id) const { return buffers_[id]; }

  /// Rows behind the binding's may be lost.
  Port port(const Binding& binding);

  std::span<std::byte> whole(BufferId id) const { return places_[id]; }

  /// Where a row of the sequence lies in a ring.
  int place_in(BufferId ring, int row) const { return row % buffers_[ring].rows; }

  /// Of a plain matrix, or of one plane. Throws if the buffer is too short.
  std::span<std::byte> rows(BufferId id, int first, int count, int plane = 0);

  /// These take a row of each plane, side by side.
  void write(BufferId id, int row, std::span<const float> values);
  void read(BufferId id, int row, std::span<float> values);
  void copy(BufferId from, int from_row, BufferId to, int to_row);

 private:
  int most_rows(BufferId id) const;
  void space_planes(BufferId id, int rows);

  const std::vector<ProgramBuffer>& buffers_;
  int length_;
  std::multimap<int, Buffer> arenas_;  // by binary
  std::vector<std::span<std::byte>> places_;
  std::vector<int> plane_rows_;  // from the start of one plane to that of the next
};

}  // namespace hexlm
