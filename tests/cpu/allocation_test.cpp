#include <atomic>
#include <cstdlib>
#include <new>

#include "cpu/cpu.hpp"
#include "graphs.hpp"

// A sanitizer has an operator new of its own.
#ifndef HEXLM_SANITIZE

namespace {
std::atomic<int> allocations = 0;
}

void* operator new(size_t size) {
  ++allocations;
  void* memory = std::malloc(std::max<size_t>(size, 1));
  if (memory == nullptr) throw std::bad_alloc();
  return memory;
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }

namespace hexlm::test {
namespace {

TEST(CpuDecode, AllocatesNothingPerToken) {
  ThreadPool pool(2);
  const auto model = make_cpu_model(tiny_graph(kEveryWay), pool);
  const auto sequence = model->start(300);
  const Tokens tokens = tiny_tokens(cpu::kSegmentRows - 10);
  sequence->forward({.tokens = tokens});

  const int before = allocations;
  for (int i = 0; i < 20; ++i) sequence->forward({.tokens = std::span(tokens).subspan(i, 1)});
  EXPECT_EQ(allocations, before);
}

}  // namespace
}  // namespace hexlm::test

#endif
