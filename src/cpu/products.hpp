#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/thread_pool.hpp"
#include "graph/weight.hpp"

// The matrix products of the CPU backend, for the layers above it. Results do not depend on the thread count.
namespace hexlm {

/// Rows of floats inside some larger array.
template <class Float>
struct Rows {
  Float* data;
  int rows;
  int columns;
  size_t stride;  // in floats

  Float* row(int index) const { return data + index * stride; }
  Rows<const Float> read_only() const { return {data, rows, columns, stride}; }
};

inline Rows<const float> rows_of(const Matrix& m) { return {m.values.data(), m.rows, m.columns, size_t(m.columns)}; }
inline Rows<float> writable_rows_of(Matrix& m) { return {m.values.data(), m.rows, m.columns, size_t(m.columns)}; }

/// out = a * transpose(b), for a of [m, k] and b of [n, k]. With `accumulate`, it is added to out instead.
/// Without a pool it runs on the calling thread, which may be a pool's worker.
void multiply_floats(Rows<const float> a, Rows<const float> b, Rows<float> out, ThreadPool* pool,
                     bool accumulate = false);

/// The exact sums of x * weight * block scale, without the channel scales.
/// x is [rows, layout().padded_columns()] and may hold -128; sums is [rows, weight.rows].
void multiply_integers(std::span<const int8_t> x, const Weight& weight, std::span<int32_t> sums, ThreadPool& pool);

/// The instruction set whose kernels are in use, such as "avx2".
std::string_view instruction_set();

}  // namespace hexlm
