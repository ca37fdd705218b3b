#pragma once

#include "npu/device.hpp"
#include "npu/program.hpp"

namespace hexlm {

/// A sequence's buffers, in memory that the device reads in place.
class ProgramMemory {
 public:
  /// Its states hold at most `length` rows.
  ProgramMemory(const Program& program, int length, Device& device);

  const ProgramBuffer& operator[](BufferId id) const { return buffers_[id]; }

  Port port(const Binding& binding) const {
    const ProgramBuffer& buffer = buffers_[binding.buffer];
    return {buffer.name, rows(binding.buffer, 0, binding.rows),
            static_cast<int>(places_[binding.buffer].size() / buffer.row_bytes())};
  }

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
  std::vector<Buffer> arenas_;
  std::vector<std::span<std::byte>> places_;
};

}  // namespace hexlm
