#include "cpu/delta_rule.hpp"

#include "cpu/linear.hpp"

namespace hexlm::cpu {
namespace {

static_assert(kStripColumns == DeltaRule::kStripColumns);

/// What one thread works on, each with a row for every token.
struct HeadScratch {
  float* values;  // padded to whole strips; the results take their place
  float* queries;
  float* keys;
  float* decays;
  float* rates;

  static int value_stride(const DeltaRule& op) { return round_up(op.value_dim, kStripColumns); }
  static size_t size(const DeltaRule& op, size_t rows) {
    return round_up(rows * (value_stride(op) + 2 * op.key_dim + 2), kAlignment);
  }
  HeadScratch(const DeltaRule& op, size_t rows, float* memory)
      : values(memory),
        queries(values + rows * value_stride(op)),
        keys(queries + rows * op.key_dim),
        decays(keys + rows * op.key_dim),
        rates(decays + rows) {}
};

}  // namespace

void DeltaMixer::reserve(const DeltaRule& op, int rows) {
  convolver_.reserve(op.convolution);
  scratch_.reserve<float>(machine_.pool.size() * HeadScratch::size(op, rows));
}

Work DeltaMixer::run(const DeltaRule& op, const Inputs& in, int past, RecurrentState& state, Rows<float> out) {
  const FloatKernels& kernels = machine_.kernels.floats;
  const int rows = out.rows;
  const size_t channels = in[0].columns;
  const int reach = op.convolution.taps - 1;
  const size_t memories = static_cast<size_t>(op.value_heads()) * op.memory_size();
  const float* before = state.before(past);
  reserve(op, rows);

  const auto row_at = [&](int row) { return row >= 0 ? in[0].row(row) : before + memories + (reach + row) * channels; };
  const auto open = [&](int row, int first, int count, float* to) {
    convolver_.convolve(op.convolution, row, {first, first + count}, row_at, to);
    kernels.gate(Nonlinearity::Silu, to, nullptr, count, to);
  };
  // A norm gives the length sqrt(key_dim).
  const auto open_with_length = [&](int row, int first, float length, float* to) {
    const auto dim = static_cast<float>(op.key_dim);
    open(row, first, op.key_dim, to);
    kernels.rms_norm(to, nullptr, DeltaRule::kLengthEpsilon / dim, op.key_dim, to);
    kernels.mix(to, length / std::sqrt(dim), to, 0, op.key_dim, to);
  };

  const auto run_value_head = [&](int head, const HeadScratch& own) {
    const int stride = HeadScratch::value_stride(op);
    for (int row = 0; row < rows; ++row) {
      float* values = own.values + row * stride;
      open(row, op.values_at(head), op.value_dim, values);
      std::fill(values + op.value_dim, values + stride, 0);
      own.decays[row] = static_cast<float>(op.decay_of(graph_, head, in[1].row(row)[head]));
      own.rates[row] = static_cast<float>(DeltaRule::rate_of(in[2].row(row)[head]));
    }
    for (int first = 0; first < stride; first += kStripColumns) {
      const size_t place = static_cast<size_t>(head) * op.memory_size() + first * op.key_dim;
      kernels.advance_strip({rows, op.key_dim, own.queries, own.keys, own.decays, own.rates, own.values + first,
                             static_cast<size_t>(stride), before + place, state.after() + place});
    }
    for (int row = 0; row < rows; ++row) {
      kernels.rms_norm(own.values + row * stride, vector_of(graph_, op.norm.gain), op.norm.epsilon, op.value_dim,
                       out.row(row) + head * op.value_dim);
    }
  };
  machine_.pool.for_each(op.key_heads, [&](int key_head, int thread) {
    const HeadScratch own(op, rows, scratch_.as<float>().data() + thread * HeadScratch::size(op, rows));
    const float query_length = 1 / std::sqrt(static_cast<float>(op.key_dim));
    for (int row = 0; row < rows; ++row) {
      open_with_length(row, op.queries_at(key_head), query_length, own.queries + row * op.key_dim);
      open_with_length(row, op.keys_at(key_head), 1, own.keys + row * op.key_dim);
    }
    const int group = op.value_heads() / op.key_heads;
    for (int head = key_head * group; head < (key_head + 1) * group; ++head) run_value_head(head, own);
  });

  for (int kept = 0; kept < reach; ++kept)
    std::copy_n(row_at(rows - reach + kept), channels, state.after() + memories + kept * channels);

  const auto products = static_cast<int64_t>(4 * memories * rows);
  return {
      .bytes = static_cast<int64_t>(2 * sizeof(float) * memories), .multiply_adds = products, .in_floats = products};
}

}  // namespace hexlm::cpu
