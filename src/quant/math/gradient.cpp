#include "quant/math/backpropagate.hpp"

#include <cmath>
#include <numeric>

#include "base/functional.hpp"
#include "quant/math/algebra.hpp"
#include "quant/math/norm_gradient.hpp"

namespace hexlm {
namespace {

using Gradients = std::vector<Matrix>;

Matrix head_of(const Matrix& all, int head, int width) { return all.block(0, all.rows, head * width, width); }

Matrix last_row_first(const Matrix& matrix) {
  Matrix turned(0, matrix.columns);
  for (int row = matrix.rows - 1; row >= 0; --row) turned.append(matrix.row(row));
  return turned;
}

/// Turns scores into shares, and the gradient of the shares into that of the scores.
void through_softmax(const Attention& op, const Window& window, Matrix& shares, Matrix& gradient) {
  for (int row = 0; row < shares.rows; ++row) {
    const auto [first, end] = op.rows_seen(row, window.positions);
    const std::span p = shares.row(row);
    const std::span g = gradient.row(row);
    const std::span seen = p.subspan(first, end - first);
    const float top = std::ranges::max(seen);
    float total = 0;
    // The floor keeps the products that follow clear of subnormal numbers, which are slow.
    for (float& share : seen) total += share = std::exp(std::max(-30.0F, (share - top) * op.scale));
    for (int key = 0; key < shares.columns; ++key) p[key] = key < first || key >= end ? 0 : p[key] / total;
    const float mean = std::inner_product(seen.begin(), seen.end(), g.begin() + first, 0.0F);
    for (int key = 0; key < shares.columns; ++key) g[key] = p[key] * (g[key] - mean) * op.scale;
  }
}

Gradients through_attention(const Attention& op, const Operands& inputs, const Matrix& gradient, const Window& window,
                            ThreadPool& pool) {
  const int group = op.heads / op.kv_heads;
  std::vector<Gradients> by_head(op.heads);
  pool.for_each(op.heads, [&](int head, int /*thread*/) {
    const Matrix queries = head_of(*inputs[0], head, op.head_dim);
    const Matrix keys = head_of(*inputs[1], head / group, op.head_dim);
    const Matrix of_output = head_of(gradient, head, op.head_dim);
    Matrix shares = product(queries, keys, nullptr);
    Matrix of_scores = product(of_output, head_of(*inputs[2], head / group, op.head_dim), nullptr);
    through_softmax(op, window, shares, of_scores);
    by_head[head] = {product(of_scores, transposed(keys), nullptr),
                     product(transposed(of_scores), transposed(queries), nullptr),
                     product(transposed(shares), transposed(of_output), nullptr)};
  });
  Gradients result;
  for (size_t input = 0; input < inputs.size(); ++input) {
    Matrix& sum = result.emplace_back(gradient.rows, inputs[input]->columns);
    for (int head = 0; head < op.heads; ++head) {
      const int first = (input == 0 ? head : head / group) * op.head_dim;
      for (int row = 0; row < sum.rows; ++row) {
        for (int i = 0; i < op.head_dim; ++i) sum.row(row)[first + i] += by_head[head][input].row(row)[i];
      }
    }
  }
  return result;
}

/// Of an int8 weight, with scales of 1.
Weight transposed_integers(const Weight& weight) {
  constexpr int kBand = 8;  // rows whose cache lines stay in L1 even when they all fall into one set
  const IntegerMatrix source = unpack_weight(weight);
  IntegerMatrix result{weight.columns, weight.rows, 0, source.values, {}, std::vector<float>(weight.columns, 1)};
  for (int first = 0; first < weight.rows; first += kBand) {
    for (size_t column = 0; column < size_t(weight.columns); ++column) {
      for (size_t row = first; row < size_t(std::min(first + kBand, weight.rows)); ++row)
        result.values[column * weight.rows + row] = source.values[row * weight.columns + column];
    }
  }
  return pack_weight(weight.name, result);
}

}  // namespace

/// The channels' scales go into the gradient, which leaves the same integers to multiply by.
Matrix Backward::through_int8(WeightId id, Matrix gradient) {
  const Weight& weight = graph_.weights[id];
  if (!int8_transposes_.contains(id)) int8_transposes_[id] = transposed_integers(weight);
  const std::vector<float> scales = weight.channel_scales();
  for (int row = 0; row < gradient.rows; ++row)
    std::ranges::transform(gradient.row(row), scales, gradient.row(row).begin(), std::multiplies<>());
  return multiply_quantized(gradient, int8_transposes_[id], nullptr, pool_);
}

Gradients Backward::through(const Node& node, const Operands& inputs, const Matrix& gradient, const Window& window) {
  const auto norm = [&](WeightId gain, int width, float epsilon, bool centres) {
    const NormShape shape{size_t(width), gain == kNoWeight ? std::span<const float>() : graph_.weights[gain].vector(),
                          epsilon, centres};
    Matrix result = gradient;
    pool_.for_each(result.rows, [&](int row, int /*thread*/) {
      for (int first = 0; first < result.columns; first += width)
        through_norm(shape, &inputs[0]->row(row)[first], &result.row(row)[first]);
    });
    return Gradients{std::move(result)};
  };
  const auto linear = [&](const Linear& op) {
    if (linear_inputs_ == LinearInputs::Int8 && graph_.weights[op.weight].format == WeightFormat::Int8)
      return Gradients{through_int8(op.weight, gradient)};
    if (!transposes_.contains(op.weight)) transposes_[op.weight] = transposed(graph_.weights[op.weight].to_matrix());
    return Gradients{product(gradient, transposes_[op.weight], &pool_)};
  };
  const auto rope = [&](const Rope& /*op*/) {
    Window backwards = window;
    for (Position& position : backwards.positions) position = {-position[0], -position[1], -position[2]};
    return Gradients{evaluate(graph_, node, {&gradient}, backwards, pool_)};
  };
  // The slope is a difference quotient, which serves every nonlinearity at the speed of its kernel.
  const auto through_nonlinearity = [&] {
    constexpr float kStep = 1.0F / 32;
    Operands operands = inputs;
    Matrix moved = *inputs[0];
    operands[0] = &moved;
    for (float& value : moved.values) value += kStep;
    Matrix rise = evaluate(graph_, node, operands, window, pool_);
    for (float& value : moved.values) value -= 2 * kStep;
    add_scaled(rise, evaluate(graph_, node, operands, window, pool_), -1);
    for (size_t i = 0; i < rise.values.size(); ++i) rise.values[i] *= gradient.values[i] / (2 * kStep);
    return rise;
  };
  const auto gated = [&](const Gated& /*op*/) {
    return Gradients{through_nonlinearity(), evaluate(graph_, node, {inputs[0], &gradient}, window, pool_)};
  };
  // The same taps, looking ahead.
  const auto convolution = [&](const CausalConv& /*op*/) {
    const Matrix backwards = last_row_first(gradient);
    return Gradients{last_row_first(evaluate(graph_, node, {&backwards}, window, pool_))};
  };
  return std::visit(
      Overloaded{
          linear,
          rope,
          gated,
          convolution,
          [&](const Activate& /*op*/) { return Gradients{through_nonlinearity()}; },
          [&](const DeltaRule& op) { return through_delta_rule(op, inputs, gradient, window); },
          [&](const AnyOf<Hadamard, Scale> auto& /*is_its_own_transpose*/) {
            return Gradients{evaluate(graph_, node, {&gradient}, window, pool_)};
          },
          [&](const RmsNorm& op) { return norm(op.gain, node.width / op.groups, op.epsilon, false); },
          [&](const LayerNorm& op) { return norm(op.gain, node.width / op.groups, op.epsilon, true); },
          [&](const Attention& op) { return through_attention(op, inputs, gradient, window, pool_); },
          [&](const Add& /*op*/) {
            return Gradients{gradient, gradient};
          },
          [&](const SelectRows& /*op*/) { return Gradients{gradient.with_columns(inputs[0]->columns)}; },
          [&](const Experts& /*op*/) {
            return Gradients{Matrix(gradient.rows, node.width), Matrix(gradient.rows, inputs[1]->columns)};
          },
          [](const AnyOf<Embed, EmbedPatches, InputRows, LookUp> auto& /*op*/) { return Gradients(); },
      },
      node.op);
}

}  // namespace hexlm
