#pragma once

#include <span>
#include <string>

#include "base/fields.hpp"
#include "base/matrix.hpp"
#include "base/tensor.hpp"
#include "formats/checkpoint.hpp"
#include "graph/tiles.hpp"

namespace hexlm {

/// int8 has a float scale for each output channel. LPBQ is int4 times an integer scale of 1 to 16 for each block of
/// 16 or 32 inputs, times a float scale for each output channel.
enum class WeightFormat { Float, Int8, Lpbq16, Lpbq32 };

/// "float", "int8", "lpbq16", "lpbq32".
std::string_view name_of(WeightFormat format);
WeightFormat weight_format_named(std::string_view name);

/// 0 unless the format is LPBQ.
constexpr int block_of(WeightFormat format) {
  return format == WeightFormat::Lpbq16 ? 16 : format == WeightFormat::Lpbq32 ? 32 : 0;
}

/// A matrix of [output channels, inputs]. Gains and biases are one row of f32. Cheap to copy.
struct Weight {
  std::string name;
  int rows = 0;
  int columns = 0;
  WeightFormat format = WeightFormat::Float;
  Tensor data;  // rows of f32, f16 or bf16; or tiles, as bytes; or nothing, if not loaded
  HEXLM_FIELDS(name, rows, columns, format)

  bool loaded() const { return !data.data.empty(); }
  void page_out() const { data.data.page_out(); }
  TileLayout layout() const { return {rows, columns, block_of(format)}; }

  /// The values of a gain or a bias.
  std::span<const float> vector() const { return data.data.as<float>(); }

  /// The real values of one row, whatever the format.
  void read_row(int row, std::span<float> out) const;
  Matrix to_matrix() const;

  /// Only of a quantized weight.
  std::vector<float> channel_scales() const;
};

Weight float_weight(std::string name, const Matrix& matrix);

/// Throws if a number does not fit the format. A last block may be short.
Weight pack_weight(std::string name, const IntegerMatrix& matrix);
IntegerMatrix unpack_weight(const Weight& weight);

/// Throws unless the data has the type and the size that the format and the shape imply.
void check_weight_data(const Weight& weight);

}  // namespace hexlm
