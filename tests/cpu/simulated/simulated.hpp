#pragma once

#include <algorithm>
#include <vector>

#include "cpu/kernels/tables.hpp"

namespace hexlm::cpu {

// The VNNI and AVX-512 sources, compiled once more for AVX2 and under these names.
extern const FloatKernels kSimulatedAvx512Floats;
extern const IntegerKernels kSimulatedAvx512Integers;
extern const IntegerKernels kSimulatedAvx512VnniIntegers;
extern const IntegerKernels kSimulatedAvxVnniIntegers;

inline void add_simulated_kernels(std::vector<Kernels>& sets) {
  if (std::ranges::count(sets, "avx2", &Kernels::name) == 0) return;
  sets.push_back({"simulated avx-vnni", kAvx2Floats, kSimulatedAvxVnniIntegers});
  sets.push_back({"simulated avx512", kSimulatedAvx512Floats, kSimulatedAvx512Integers});
  sets.push_back({"simulated avx512-vnni", kSimulatedAvx512Floats, kSimulatedAvx512VnniIntegers});
}

}  // namespace hexlm::cpu
