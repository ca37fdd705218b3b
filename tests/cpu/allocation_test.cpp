#include "cpu/cpu.hpp"
#include "graphs.hpp"
#include "support/allocations.hpp"

#ifndef HEXLM_SANITIZE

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
