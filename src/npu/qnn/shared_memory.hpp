#pragma once

#include <map>
#include <mutex>

#include "npu/device.hpp"
#include "npu/qnn/library.hpp"

namespace hexlm::qnn {

/// Whether this machine has the driver through which QNN reaches a real NPU.
bool has_dsp_driver();

/// Memory that the CPU and the DSP both map, so that no launch copies its tensors. The backend must outlive it.
class SharedMemory {
 public:
  explicit SharedMemory(const Backend& backend);

  /// It must be freed before this object, and before the contexts that use it.
  Buffer allocate(size_t bytes);

  /// Registers the port's whole buffer with the context on first use. QNN takes one registration for an address, so
  /// graphs that use fewer rows share it.
  Handle handle_of(const Port& port, DataType type, uint32_t columns, Handle context);

 private:
  struct Block {
    size_t bytes;
    int descriptor;
    std::map<std::pair<const std::byte*, Handle>, Handle> handles;  // by address and context
  };

  void release(std::byte* start);

  const Backend& backend_;
  void* (*allocate_)(int32_t heap, uint32_t flags, int32_t bytes);
  int32_t (*descriptor_of_)(void* start);
  void (*free_)(void* start);
  std::mutex mutex_;
  std::map<const std::byte*, Block, std::greater<>> blocks_;
};

}  // namespace hexlm::qnn
