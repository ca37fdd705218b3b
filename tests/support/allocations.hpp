#pragma once

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <new>

// Replaces operator new, so only one file of a test program may include it. A sanitizer has its own.
#ifndef HEXLM_SANITIZE

namespace hexlm::test {
inline std::atomic<int> allocations = 0;
}

// NOLINTBEGIN(misc-definitions-in-headers)
void* operator new(size_t size) {
  ++hexlm::test::allocations;
  void* memory = std::malloc(std::max<size_t>(size, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
// NOLINTEND(misc-definitions-in-headers)

#endif
