#ifdef __aarch64__

#include "cpu/kernels/dot_products.hpp"
#include "cpu/kernels/dotprod/vectors.hpp"
#include "cpu/kernels/integer_kernels.hpp"
#include "cpu/kernels/tables.hpp"

namespace hexlm::cpu {

constinit const IntegerKernels kDotprodIntegers = integer_kernels<DotProducts<DotprodVectors>>();

}  // namespace hexlm::cpu

#endif
