#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "cpu/kernels/kernels.hpp"
#include "graph/weight.hpp"
#include "support/support.hpp"

namespace hexlm::test {

/// The kernels that this CPU runs, and simulations of those that it may lack.
std::span<const cpu::Kernels> kernels_under_test();

/// Calls `check` for each of them, and names it in any failure.
void for_each_isa(const std::function<void(const cpu::Kernels&)>& check);

/// Checks that `compute` gives the same bits on each of them, and returns those.
std::vector<float> same_on_every_isa(const std::function<std::vector<float>(const cpu::Kernels&)>& compute);

::testing::AssertionResult same_bits(std::span<const float> found, std::span<const float> expected);

/// The tolerance is a fraction of the largest expected magnitude.
::testing::AssertionResult close_to(std::span<const float> found, std::span<const float> expected, float tolerance);

/// Zeroed memory that ends at a page which may not be touched, and has another such page before its first.
std::shared_ptr<std::byte> guarded_memory(size_t bytes);

template <class T>
class Guarded {
 public:
  explicit Guarded(size_t count) : memory_(guarded_memory(count * sizeof(T))), count_(count) {}
  explicit Guarded(const std::vector<T>& values) : Guarded(values.size()) { std::ranges::copy(values, data()); }

  T* data() const { return reinterpret_cast<T*>(memory_.get()); }
  std::vector<T> values() const { return {data(), data() + count_}; }

 private:
  std::shared_ptr<std::byte> memory_;
  size_t count_;
};

Matrix random_matrix(int rows, int columns, uint32_t seed, float deviation = 1);

/// a * transpose(b), summed in double.
std::vector<float> plain_product(const Matrix& a, const Matrix& b);

/// Integers over their whole ranges, scaled so that a product keeps about the size of its input.
IntegerMatrix random_integers(int rows, int columns, int block, uint32_t seed);

/// The ways in which a matrix can be stored.
enum class Kept { F32, F16, BF16, Int8, Lpbq16, Lpbq32 };
inline constexpr Kept kEveryWay[] = {Kept::F32, Kept::F16, Kept::BF16, Kept::Int8, Kept::Lpbq16, Kept::Lpbq32};

/// The same weight, in guarded memory.
Weight guarded(Weight weight);

Weight random_weight(int rows, int columns, Kept kept, uint32_t seed);

}  // namespace hexlm::test
