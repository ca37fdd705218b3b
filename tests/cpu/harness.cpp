#include "harness.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>
#include <random>

#include "graph/graph.hpp"

#ifdef HEXLM_SIMULATED_KERNELS
#include "simulated/simulated.hpp"
#endif

namespace hexlm::test {

std::span<const cpu::Kernels> kernels_under_test() {
  static const std::vector<cpu::Kernels> all = [] {
    std::vector<cpu::Kernels> sets(cpu::available_kernels().begin(), cpu::available_kernels().end());
#ifdef HEXLM_SIMULATED_KERNELS
    add_simulated_kernels(sets);
#endif
    return sets;
  }();
  return all;
}

void for_each_isa(const std::function<void(const cpu::Kernels&)>& check) {
  for (const cpu::Kernels& kernels : kernels_under_test()) {
    SCOPED_TRACE(kernels.name);
    check(kernels);
  }
}

std::vector<float> same_on_every_isa(const std::function<std::vector<float>(const cpu::Kernels&)>& compute) {
  std::optional<std::vector<float>> scalar;
  for_each_isa([&](const cpu::Kernels& kernels) {
    if (scalar) {
      EXPECT_TRUE(same_bits(compute(kernels), *scalar));
    } else {
      scalar = compute(kernels);
    }
  });
  return *scalar;
}

namespace {

template <class Matches>
::testing::AssertionResult all_match(std::span<const float> found, std::span<const float> expected, Matches matches) {
  if (found.size() != expected.size()) {
    return ::testing::AssertionFailure() << fmt::format("{} numbers, not {}", found.size(), expected.size());
  }
  for (size_t i = 0; i < found.size(); ++i) {
    if (matches(found[i], expected[i])) continue;
    return ::testing::AssertionFailure() << fmt::format("number {} is {}, not {}", i, found[i], expected[i]);
  }
  return ::testing::AssertionSuccess();
}

}  // namespace

::testing::AssertionResult same_bits(std::span<const float> found, std::span<const float> expected) {
  return all_match(found, expected,
                   [](float a, float b) { return std::bit_cast<uint32_t>(a) == std::bit_cast<uint32_t>(b); });
}

::testing::AssertionResult close_to(std::span<const float> found, std::span<const float> expected, float tolerance) {
  float peak = 0;
  for (const float value : expected) peak = std::max(peak, std::abs(value));
  return all_match(found, expected, [&](float a, float b) { return std::abs(a - b) <= tolerance * peak; });
}

std::shared_ptr<std::byte> guarded_memory(size_t bytes) {
  const size_t page = ::sysconf(_SC_PAGESIZE);
  const size_t usable = round_up(bytes, page);
  const size_t mapped = usable + 2 * page;
  void* start = ::mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw Error("cannot map {} bytes", mapped);
  const std::shared_ptr<void> owner(start, [mapped](void* memory) { ::munmap(memory, mapped); });
  std::byte* first = static_cast<std::byte*>(start) + page;
  if (::mprotect(first, usable, PROT_READ | PROT_WRITE) != 0) throw Error("cannot open {} bytes", usable);
  return {owner, first + usable - bytes};
}

Matrix random_matrix(int rows, int columns, uint32_t seed, float deviation) {
  Matrix matrix(rows, columns);
  matrix.values = random_floats(matrix.values.size(), seed, deviation);
  return matrix;
}

std::vector<float> plain_product(const Matrix& a, const Matrix& b) {
  const Graph graph = {{.weights = {float_weight("b", b)}}};
  return evaluate_plainly(graph, {.op = Linear{0}}, {&a}, {}).values;
}

IntegerMatrix random_integers(int rows, int columns, int block, uint32_t seed) {
  std::minstd_rand generator(seed + 1);
  const auto below = [&](int limit) { return static_cast<int>(generator() % limit); };
  const int levels = block == 0 ? 256 : 16;
  IntegerMatrix matrix = {.rows = rows, .columns = columns, .block = block};
  for (int i = 0; i < rows * columns; ++i) matrix.values.push_back(below(levels) - levels / 2);
  for (int i = 0; block != 0 && i < rows * ceil_div(columns, block); ++i) matrix.block_scales.push_back(1 + below(16));
  for (int i = 0; i < rows; ++i) matrix.channel_scales.push_back((100 + below(100)) * 1e-4F / std::sqrt(columns));
  return matrix;
}

Weight guarded(Weight weight) {
  const std::span<const std::byte> bytes = weight.data.data.span();
  const std::shared_ptr<std::byte> memory = guarded_memory(bytes.size());
  std::ranges::copy(bytes, memory.get());
  weight.data.data = Bytes(memory, bytes.size());
  return weight;
}

Weight random_weight(int rows, int columns, Kept kept, uint32_t seed) {
  if (kept >= Kept::Int8) {
    const int block = kept == Kept::Int8 ? 0 : kept == Kept::Lpbq16 ? 16 : 32;
    return guarded(pack_weight("weight", random_integers(rows, columns, block, seed)));
  }
  const Matrix matrix = random_matrix(rows, columns, seed, 1 / std::sqrt(columns));
  Weight weight = float_weight("weight", matrix);
  if (kept != Kept::F32) {
    std::vector<uint16_t> bits;
    for (const float value : matrix.values) {
      bits.push_back(kept == Kept::F16 ? to_half(value).bits : std::bit_cast<uint32_t>(value) >> 16);
    }
    weight.data = Tensor::copy_of(kept == Kept::F16 ? DType::F16 : DType::BF16, {rows, columns}, bits);
  }
  return guarded(weight);
}

}  // namespace hexlm::test
