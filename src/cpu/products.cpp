#include "cpu/products.hpp"

#include "base/error.hpp"
#include "cpu/blocks.hpp"
#include "cpu/linear.hpp"

namespace hexlm {

const cpu::Kernels& cpu::default_kernels() {
  static const Kernels& chosen = choose_kernels();
  return chosen;
}

std::string_view instruction_set() { return cpu::default_kernels().name; }

void multiply_floats(Rows<const float> a, Rows<const float> b, Rows<float> out, ThreadPool* pool, bool accumulate) {
  if (a.columns != b.columns || out.rows != a.rows || out.columns != b.rows) {
    throw Error("[{}, {}] times the transpose of [{}, {}] does not give [{}, {}]", a.rows, a.columns, b.rows, b.columns,
                out.rows, out.columns);
  }
  if (a.columns == 0) {
    for (int row = 0; !accumulate && row < out.rows; ++row) std::fill_n(out.row(row), out.columns, 0.F);
    return;
  }
  const cpu::FloatKernels& kernels = cpu::default_kernels().floats;
  cpu::for_each_block(pool, out.rows, a.columns, out.columns, [&](cpu::Interval rows, cpu::Interval channels) {
    kernels.multiply({.x = a.row(rows.first),
                      .x_stride = a.stride,
                      .rows = rows.size(),
                      .depth = a.columns,
                      .weights = reinterpret_cast<const std::byte*>(b.row(channels.first)),
                      .weight_stride = b.stride * sizeof(float),
                      .storage = cpu::Storage::F32,
                      .block = 0,
                      .channels = channels.size(),
                      .out = out.row(rows.first) + channels.first,
                      .out_stride = out.stride,
                      .accumulate = accumulate});
  });
}

void multiply_integers(std::span<const int8_t> x, const Weight& weight, std::span<int32_t> sums, ThreadPool& pool) {
  constexpr int kMostColumns = INT32_MAX / (128 * 128);
  if (!cpu::is_quantized(weight) || weight.columns > kMostColumns) {
    throw Error("{} is {} with {} inputs, but exact sums need integers and at most {} inputs", weight.name,
                name_of(weight.format), weight.columns, kMostColumns);
  }
  const size_t columns = weight.layout().padded_columns();
  const size_t channels = weight.rows;
  const size_t rows = x.size() / columns;
  if (x.size() != rows * columns || sums.size() != rows * channels) {
    throw Error("{} takes rows of {} and gives rows of {}, but there are {} inputs and {} sums", weight.name, columns,
                channels, x.size(), sums.size());
  }
  const cpu::IntegerKernels& kernels = cpu::default_kernels().integers;
  const size_t row_groups = columns / cpu::kGroup;
  const auto groups = std::make_unique_for_overwrite<cpu::InputGroup[]>(rows * row_groups);
  cpu::for_each_row(pool, {0, static_cast<int>(rows)}, [&](int row) {
    kernels.group_integers(&x[row * columns], static_cast<int>(columns), &groups[row * row_groups]);
  });
  cpu::for_each_block(
      &pool, static_cast<int>(rows), weight.columns, weight.rows, [&](cpu::Interval band, cpu::Interval share) {
        int32_t* corner = &sums[band.first * channels + share.first];
        kernels.multiply_exactly(cpu::tile_product(groups.get(), weight, band, share, corner, channels));
      });
}

}  // namespace hexlm
