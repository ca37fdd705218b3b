#pragma once

#include "cpu/kernels/kernels.hpp"

// All that the sources compiled for an instruction set export. The tables are constant data, so none of their code
// runs before the CPU has been asked. All else in them has internal linkage, or the linker could pick, for generic
// code, a copy of an inline function that was compiled for a higher set.
namespace hexlm::cpu {

extern const FloatKernels kScalarFloats;
extern const FloatKernels kAvx2Floats;
extern const FloatKernels kAvx512Floats;
extern const FloatKernels kNeonFloats;

extern const IntegerKernels kScalarIntegers;
extern const IntegerKernels kAvx2Integers;
extern const IntegerKernels kAvxVnniIntegers;
extern const IntegerKernels kAvx512Integers;
extern const IntegerKernels kAvx512VnniIntegers;
extern const IntegerKernels kNeonIntegers;
extern const IntegerKernels kDotprodIntegers;
extern const IntegerKernels kI8mmIntegers;

}  // namespace hexlm::cpu
