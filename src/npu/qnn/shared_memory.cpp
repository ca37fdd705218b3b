#include "npu/qnn/shared_memory.hpp"

#include <dlfcn.h>

#include <cstring>

#include "base/error.hpp"
#include "base/strings.hpp"

namespace hexlm::qnn {
namespace {

constexpr const char* kDspDriver = "libcdsprpc.so";

void* dsp_driver() {
  static void* const library = ::dlopen(kDspDriver, RTLD_NOW | RTLD_LOCAL);
  return library;
}

template <class Pointer>
void find_in_driver(const char* name, Pointer& function) {
  function = reinterpret_cast<Pointer>(has_dsp_driver() ? ::dlsym(dsp_driver(), name) : nullptr);
  if (function != nullptr) return;
  throw Error("cannot load {} from {}, the driver of the NPU", name, kDspDriver)
      .with_hint("an Android app must declare that library with <uses-native-library>.");
}

}  // namespace

bool has_dsp_driver() { return dsp_driver() != nullptr; }

SharedMemory::SharedMemory(const Backend& backend) : backend_(backend) {
  find_in_driver("rpcmem_alloc", allocate_);
  find_in_driver("rpcmem_to_fd", descriptor_of_);
  find_in_driver("rpcmem_free", free_);
}

Buffer SharedMemory::allocate(size_t bytes) {
  constexpr int32_t kSystemHeap = 25;
  constexpr uint32_t kCached = 1;
  void* start = bytes <= INT32_MAX ? allocate_(kSystemHeap, kCached, static_cast<int32_t>(bytes)) : nullptr;
  if (start == nullptr) {
    throw Error("cannot allocate {} of memory that is shared with the NPU", format_bytes(bytes))
        .with_hint("use a smaller --context.");
  }
  Buffer buffer({static_cast<std::byte*>(start), [this](std::byte* owned) { release(owned); }}, bytes);
  const int descriptor = descriptor_of_(start);
  if (descriptor < 0) throw Error("{} gives no descriptor for its own memory", kDspDriver);
  std::memset(start, 0, bytes);
  const std::lock_guard lock(mutex_);
  blocks_[buffer.data()] = {bytes, descriptor};
  return buffer;
}

void SharedMemory::release(std::byte* start) {
  const std::lock_guard lock(mutex_);
  if (const auto block = blocks_.extract(start)) withdraw(block.mapped());
  free_(start);
}

void SharedMemory::withdraw(Block& block) const {
  for (const auto& entry : std::exchange(block.handles, {})) kMemoryDeregister(backend_.provider(), &entry.second, 1);
}

void SharedMemory::withdraw_all() {
  const std::lock_guard lock(mutex_);
  for (auto& entry : blocks_) withdraw(entry.second);
}

void SharedMemory::share(std::span<std::byte> bytes, const ProgramBuffer& buffer, Handle context) {
  const std::lock_guard lock(mutex_);
  auto& [start, block] = *blocks_.lower_bound(bytes.data());
  if (block.handles.contains({bytes.data(), context})) return;
  const SharedPlace place{
      .total_bytes = block.bytes, .descriptor = block.descriptor, .offset = uint64_t(bytes.data() - start)};
  const std::array<uint32_t, 4> dims = {1, uint32_t(buffer.planes()),
                                        uint32_t(bytes.size() / buffer.planes() / buffer.row_bytes()),
                                        uint32_t(buffer.columns)};
  const MemoryRecord record{
      .rank = dims.size(), .dims = dims.data(), .type = data_type_of(buffer.encoding), .place = &place};
  Handle handle = nullptr;
  backend_.call(kMemoryRegister, context, &record, 1, &handle);
  block.handles[{bytes.data(), context}] = handle;
}

Handle SharedMemory::handle_of(const Port& port, Handle context) {
  const std::lock_guard lock(mutex_);
  if (const auto block = blocks_.lower_bound(port.bytes.data()); block != blocks_.end()) {
    const auto& handles = block->second.handles;
    if (const auto found = handles.find({port.bytes.data(), context}); found != handles.end()) return found->second;
  }
  throw Error("the tensor {} does not lie in memory that is shared with its context", port.name);
}

}  // namespace hexlm::qnn
