// Plays libcdsprpc.so: memory that another library can map by its descriptor.
#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <map>

namespace {

struct Block {
  int descriptor;
  size_t bytes;
};

std::map<void*, Block>& blocks() {
  static std::map<void*, Block> all;
  return all;
}

}  // namespace

extern "C" void* rpcmem_alloc(int32_t heap, uint32_t flags, int32_t bytes) {
  const int descriptor = ::memfd_create("rpcmem", 0);
  if (heap != 25 || flags != 1 || ::ftruncate(descriptor, bytes) != 0) return nullptr;
  void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  blocks()[start] = {descriptor, static_cast<size_t>(bytes)};
  return start;
}

extern "C" int32_t rpcmem_to_fd(void* start) { return blocks().at(start).descriptor; }

extern "C" void rpcmem_free(void* start) {
  ::munmap(start, blocks().at(start).bytes);
  ::close(blocks().at(start).descriptor);
  blocks().erase(start);
}
