#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"
#include "base/strings.hpp"
#include "cpu/kernels/tables.hpp"

#if defined(__x86_64__)
#include <cpuid.h>
#elif defined(__linux__)
#include <sys/auxv.h>
#endif

namespace hexlm::cpu {
namespace {

[[maybe_unused]] constexpr bool has_all(uint64_t bits, uint64_t wanted) { return (bits & wanted) == wanted; }

#if defined(__x86_64__)

struct CpuidLeaf {
  unsigned eax = 0;
  unsigned ebx = 0;
  unsigned ecx = 0;
  unsigned edx = 0;
};

/// All zero if the CPU has no such leaf.
CpuidLeaf cpuid(unsigned leaf, unsigned subleaf) {
  CpuidLeaf result;
  __get_cpuid_count(leaf, subleaf, &result.eax, &result.ebx, &result.ecx, &result.edx);
  return result;
}

/// XCR0: the registers that the operating system saves. Faults without OSXSAVE.
unsigned saved_registers() {
  unsigned low = 0;
  asm volatile("xgetbv" : "=a"(low) : "c"(0) : "edx");
  return low;
}

void add_vector_kernels(std::vector<Kernels>& sets) {
  constexpr unsigned kYmmState = 0x06;
  if (!has_all(cpuid(1, 0).ecx, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C)) return;
  const CpuidLeaf extended = cpuid(7, 0);
  if (!has_all(saved_registers(), kYmmState) || !has_all(extended.ebx, bit_AVX2)) return;
  sets.push_back({"avx2", kAvx2Floats, kAvx2Integers});

  constexpr unsigned kAvxVnni = 1U << 4;  // in EAX of subleaf 1
  const bool has_subleaf = extended.eax >= 1;
  if (has_subleaf && has_all(cpuid(7, 1).eax, kAvxVnni)) sets.push_back({"avx-vnni", kAvx2Floats, kAvxVnniIntegers});

  constexpr unsigned kZmmState = 0xE0;  // the masks, the upper halves, and the upper 16 registers
  constexpr unsigned kAvx512 = bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL;
  if (!has_all(saved_registers(), kZmmState) || !has_all(extended.ebx, kAvx512)) return;
  sets.push_back({"avx512", kAvx512Floats, kAvx512Integers});
  if (has_all(extended.ecx, bit_AVX512VNNI)) sets.push_back({"avx512-vnni", kAvx512Floats, kAvx512VnniIntegers});
}

#elif defined(__aarch64__)

void add_vector_kernels(std::vector<Kernels>& sets) {
  sets.push_back({"neon", kNeonFloats, kNeonIntegers});
#ifdef __linux__
  // Older C libraries do not name these bits.
  constexpr uint64_t kDotprod = 1U << 20;
  constexpr uint64_t kI8mm = 1U << 13;
  if (!has_all(getauxval(AT_HWCAP), kDotprod)) return;
  sets.push_back({"dotprod", kNeonFloats, kDotprodIntegers});
  if (has_all(getauxval(AT_HWCAP2), kI8mm)) sets.push_back({"i8mm", kNeonFloats, kI8mmIntegers});
#endif
}

#else

void add_vector_kernels(std::vector<Kernels>& /*sets*/) {}

#endif

}  // namespace

std::span<const Kernels> available_kernels() {
  static const std::vector<Kernels> available = [] {
    std::vector<Kernels> sets = {{"scalar", kScalarFloats, kScalarIntegers}};
    add_vector_kernels(sets);
    return sets;
  }();
  return available;
}

const Kernels& choose_kernels() {
  const std::optional<std::string> wanted = environment("HEXLM_ISA");
  if (!wanted) return available_kernels().back();
  std::vector<std::string> names;
  for (const Kernels& kernels : available_kernels()) {
    if (kernels.name == *wanted) return kernels;
    names.emplace_back(kernels.name);
  }
  throw Error("HEXLM_ISA is \"{}\", but this CPU has only {}", *wanted, format_list(names))
      .with_hint("name one of those, or unset HEXLM_ISA to get the best.");
}

}  // namespace hexlm::cpu
