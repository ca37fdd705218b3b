// The delta rule backwards. In the names here, `of_x` is the gradient of the loss by x.
#include <algorithm>
#include <numeric>

#include "quant/math/algebra.hpp"
#include "quant/math/backpropagate.hpp"
#include "quant/math/norm_gradient.hpp"

namespace hexlm {
namespace {

/// sums += factor * x.
void add_times(std::span<float> sums, float factor, std::span<const float> x) {
  for (size_t i = 0; i < sums.size(); ++i) sums[i] += factor * x[i];
}

float dot_of(std::span<const float> a, std::span<const float> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0F);
}

/// One value head's operands, or their gradients.
struct HeadRows {
  Matrix queries;
  Matrix keys;
  Matrix values;
  std::vector<float> decays;
  std::vector<float> rates;
};

/// Runs the recurrence, keeps the memory of every row, and goes back through them.
class HeadGradient {
 public:
  explicit HeadGradient(const HeadRows& in)
      : in_(in),
        memories_(1, Matrix(in.keys.columns, in.values.columns)),
        errors_(in.values),
        results_(in.values.rows, in.values.columns) {
    for (int row = 0; row < errors_.rows; ++row) {
      Matrix memory = memories_.back();
      for (float& cell : memory.values) cell *= in.decays[row];
      for (int i = 0; i < memory.rows; ++i) add_times(errors_.row(row), -in.keys.row(row)[i], memory.row(i));
      for (int i = 0; i < memory.rows; ++i) {
        add_times(memory.row(i), in.keys.row(row)[i] * in.rates[row], errors_.row(row));
        add_times(results_.row(row), in.queries.row(row)[i], memory.row(i));
      }
      memories_.push_back(std::move(memory));
    }
  }

  const Matrix& results() const { return results_; }

  HeadRows back(const Matrix& of_results) const {
    HeadRows of = in_;
    Matrix of_memory(in_.keys.columns, in_.values.columns);
    for (int row = of_results.rows - 1; row >= 0; --row) {
      const Matrix& before = memories_[row];
      const std::span key = in_.keys.row(row);
      const std::span of_value = of.values.row(row);
      const float decay = in_.decays[row];
      const float rate = in_.rates[row];
      std::ranges::fill(of_value, 0);
      for (int i = 0; i < before.rows; ++i) {
        of.queries.row(row)[i] = dot_of(memories_[row + 1].row(i), of_results.row(row));
        add_times(of_memory.row(i), in_.queries.row(row)[i], of_results.row(row));
        add_times(of_value, key[i], of_memory.row(i));
      }
      of.rates[row] = dot_of(of_value, errors_.row(row));
      for (float& value : of_value) value *= rate;
      of.decays[row] = 0;
      for (int i = 0; i < before.rows; ++i) {
        of.keys.row(row)[i] =
            rate * dot_of(of_memory.row(i), errors_.row(row)) - decay * dot_of(before.row(i), of_value);
        add_times(of_memory.row(i), -key[i], of_value);
        of.decays[row] += dot_of(of_memory.row(i), before.row(i));
      }
      for (float& cell : of_memory.values) cell *= decay;
    }
    return of;
  }

 private:
  const HeadRows& in_;
  std::vector<Matrix> memories_;  // before each row, and behind the last
  Matrix errors_;                 // each value, less what its key recalls
  Matrix results_;
};

/// A head's columns, each row brought to a length.
struct Direction {
  const Matrix& x;
  int first;
  int columns;
  float length;

  Matrix rows() const {
    Matrix out = x.block(0, x.rows, first, columns);
    for (int row = 0; row < out.rows; ++row) {
      const float factor = length / std::sqrt(dot_of(out.row(row), out.row(row)) + DeltaRule::kLengthEpsilon);
      for (float& value : out.row(row)) value *= factor;
    }
    return out;
  }

  void add_gradient(Matrix of_rows, Matrix& of_x) const {
    const auto dim = static_cast<float>(columns);
    for (int row = 0; row < x.rows; ++row) {
      through_norm({static_cast<size_t>(columns), {}, DeltaRule::kLengthEpsilon / dim, false}, &x.row(row)[first],
                   of_rows.row(row).data());
      add_times(of_x.row(row).subspan(first, columns), length / std::sqrt(dim), of_rows.row(row));
    }
  }
};

}  // namespace

std::vector<Matrix> Backward::through_delta_rule(const DeltaRule& op, const Operands& inputs, const Matrix& gradient,
                                                 const Window& window) {
  const Node convolution = {.op = op.convolution, .width = inputs[0]->columns};
  const Node silu = {.op = Activate{Nonlinearity::Silu}, .width = convolution.width};
  const Matrix convolved = evaluate(graph_, convolution, inputs, window, pool_);
  const Matrix x = evaluate(graph_, silu, {&convolved}, window, pool_);
  const NormShape norm = {static_cast<size_t>(op.value_dim),
                          op.norm.gain == kNoWeight ? std::span<const float>() : graph_.weights[op.norm.gain].vector(),
                          op.norm.epsilon, false};
  Matrix of_x(x.rows, x.columns);
  Matrix of_decays(x.rows, op.value_heads());
  Matrix of_rates(x.rows, op.value_heads());

  const int group = op.value_heads() / op.key_heads;
  pool_.for_each(op.key_heads, [&](int key_head, int /*thread*/) {
    const Direction queries = {x, op.queries_at(key_head), op.key_dim, 1 / std::sqrt(static_cast<float>(op.key_dim))};
    const Direction keys = {x, op.keys_at(key_head), op.key_dim, 1};
    for (int head = key_head * group; head < (key_head + 1) * group; ++head) {
      const auto decay_at = [&](int row, float shift) {
        return op.decay_of(graph_, head, inputs[1]->row(row)[head] + shift);
      };
      HeadRows in = {queries.rows(), keys.rows(), x.block(0, x.rows, op.values_at(head), op.value_dim)};
      for (int row = 0; row < x.rows; ++row) {
        in.decays.push_back(static_cast<float>(decay_at(row, 0)));
        in.rates.push_back(static_cast<float>(DeltaRule::rate_of(inputs[2]->row(row)[head])));
      }
      const HeadGradient recurrence(in);
      Matrix of_results = gradient.block(0, x.rows, head * op.value_dim, op.value_dim);
      for (int row = 0; row < x.rows; ++row)
        through_norm(norm, recurrence.results().row(row).data(), of_results.row(row).data());
      const HeadRows of = recurrence.back(of_results);
      queries.add_gradient(of.queries, of_x);
      keys.add_gradient(of.keys, of_x);
      for (int row = 0; row < x.rows; ++row) {
        constexpr float kStep = 1.0F / 64;
        std::ranges::copy(of.values.row(row), &of_x.row(row)[op.values_at(head)]);
        of_decays.row(row)[head] = of.decays[row] * (decay_at(row, kStep) - decay_at(row, -kStep)) / (2 * kStep);
        of_rates.row(row)[head] = of.rates[row] * in.rates[row] * (1 - in.rates[row]);
      }
    }
  });
  const Matrix of_convolved = through(silu, {&convolved}, of_x, window).front();
  return {through(convolution, inputs, of_convolved, window).front(), of_decays, of_rates};
}

}  // namespace hexlm
