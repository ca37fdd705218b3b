#include "base/strings.hpp"
#include "harness.hpp"

namespace hexlm::test {
namespace {

TEST(Dispatch, TakesTheBestSetUnlessAnotherIsNamed) {
  const ScopedEnvironment unset("HEXLM_ISA", std::nullopt);
  EXPECT_EQ(&cpu::choose_kernels(), &cpu::available_kernels().back());
  for (const cpu::Kernels& kernels : cpu::available_kernels()) {
    const ScopedEnvironment forced("HEXLM_ISA", std::string(kernels.name));
    EXPECT_EQ(&cpu::choose_kernels(), &kernels);
  }
}

TEST(Dispatch, AnUnknownSetGetsTheList) {
  const ScopedEnvironment forced("HEXLM_ISA", "mmx");
  EXPECT_THAT(error_of([] { cpu::choose_kernels(); }), AllOf(HasSubstr("\"mmx\""), HasSubstr("only scalar")));
}

TEST(Dispatch, FindsWhatThisCpuIsKnownToHave) {
  std::optional<std::string> expected = environment("HEXLM_TEST_BEST_ISA");  // for an emulated CPU
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512bw") != 0) expected = "avx512";
  if (__builtin_cpu_supports("avx512vnni") != 0) expected = "avx512-vnni";
  EXPECT_EQ(cpu::available_kernels().size() > 1, __builtin_cpu_supports("avx2") != 0);
#else
  EXPECT_EQ(cpu::available_kernels()[1].name, "neon");
#endif
  if (expected) {
    EXPECT_EQ(cpu::available_kernels().back().name, *expected);
  }
}

}  // namespace
}  // namespace hexlm::test
