#pragma once

#include <map>
#include <mutex>

#include "npu/device.hpp"
#include "npu/program.hpp"
#include "npu/qnn/library.hpp"

namespace hexlm::qnn {

/// Memory that the CPU and the DSP both map, so that no launch copies its tensors. The backend must outlive it.
class SharedMemory {
 public:
  explicit SharedMemory(const Backend& backend);

  /// It must be freed before this object.
  Buffer allocate(size_t bytes);

  /// Registers a whole buffer with a context, unless it is already. QNN takes one registration for an address, so
  /// graphs that use fewer rows share it.
  void share(std::span<std::byte> bytes, const ProgramBuffer& buffer, Handle context);

  /// Before the contexts are freed. The memory keeps its contents.
  void withdraw_all();

  Handle handle_of(const Port& port, Handle context);

 private:
  struct Block {
    size_t bytes;
    int descriptor;
    std::map<std::pair<const std::byte*, Handle>, Handle> handles;  // by address and context
  };

  void release(std::byte* start);
  void withdraw(Block& block) const;

  const Backend& backend_;
  void* (*allocate_)(int32_t heap, uint32_t flags, int32_t bytes);
  int32_t (*descriptor_of_)(void* start);
  void (*free_)(void* start);
  std::mutex mutex_;
  std::map<const std::byte*, Block, std::greater<>> blocks_;
};

}  // namespace hexlm::qnn
