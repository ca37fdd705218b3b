#include "npu/emulator.hpp"

#include <cfloat>
#include <cmath>
#include <numeric>

#include "cpu/products.hpp"
#include "graph/nonlinearity.hpp"

namespace hexlm {
namespace {

/// Of a convolution's sums.
int dropped_bits(const Encoding& input) { return input.bits - 8; }

/// One node at work. Operands and the result are in steps of their encodings.
class NodeEmulation {
 public:
  NodeEmulation(const StaticGraph& graph, const StaticNode& node, const std::vector<Matrix>& values, ThreadPool& pool)
      : graph_(graph),
        node_(node),
        values_(values),
        pool_(pool),
        encoding_(graph.tensors[node.output].encoding),
        out_(graph.tensors[node.output].rows, graph.tensors[node.output].columns) {}

  Matrix run(const std::vector<Weight>& weights) && {
    switch (node_.op) {
      case HtpOp::Conv: conv(weights[node_.weight]); break;
      case HtpOp::MatMul:
      case HtpOp::MatMulTransposed: matmul(); break;
      case HtpOp::RmsNorm:
      case HtpOp::LayerNorm: norm(); break;
      case HtpOp::Softmax:
      case HtpOp::MaskedSoftmax: softmax(); break;
      case HtpOp::Sigmoid: map([](float x) { return 1 / (1 + std::exp(-x)); }); break;
      case HtpOp::Gelu: map([](float x) { return apply(Nonlinearity::Gelu, x); }); break;
      case HtpOp::Convert: map(std::identity()); break;
      case HtpOp::Add: combine(std::plus<>()); break;
      case HtpOp::Multiply: combine(std::multiplies<>()); break;
      case HtpOp::Slice: slice(0, node_.first); break;
      case HtpOp::Pick: slice(node_.first, 0); break;
      case HtpOp::Stack:
      case HtpOp::JoinColumns:
      case HtpOp::JoinRows: join(); break;
    }
    return std::move(out_);
  }

 private:
  const Matrix& in(size_t operand) const { return values_[node_.inputs[operand]]; }
  const Encoding& encoding_of(size_t operand) const { return graph_.tensors[node_.inputs[operand]].encoding; }

  /// `fill(row, out)` writes a row's real values, which are then rounded.
  template <class Fill>
  void for_rows(const Fill& fill) {
    constexpr int kTaskElements = 8192;  // fewer are not worth another thread
    const int rows_each = ceil_div(kTaskElements, out_.columns);
    pool_.for_each(ceil_div(out_.rows, rows_each), [&](int task, int /*thread*/) {
      for (int row = task * rows_each; row < std::min(out_.rows, (task + 1) * rows_each); ++row) {
        fill(row, out_.row(row));
        encoding_.snap_reals(out_.row(row));
      }
    });
  }

  static void rescale(std::span<const float> steps, float scale, float* reals) {
    for (size_t i = 0; i < steps.size(); ++i) reals[i] = steps[i] * scale;
  }

  template <class Function>
  void map(const Function& function) {
    for_rows([&](int row, std::span<float> out) {
      rescale(in(0).row(row), encoding_of(0).scale, out.data());
      for (float& value : out) value = function(value);
    });
  }

  template <class Function>
  void combine(const Function& function) {
    for_rows([&](int row, std::span<float> out) {
      const std::span a = in(0).row(row);
      const std::span b = in(1).row(row % in(1).rows);
      const float a_scale = encoding_of(0).scale;
      const float b_scale = encoding_of(1).scale;
      for (size_t i = 0; i < out.size(); ++i) out[i] = function(a[i] * a_scale, b[i] * b_scale);
    });
  }

  void slice(int first_row, int first_column) {
    for_rows([&](int row, std::span<float> out) {
      rescale(in(0).row(first_row + row).subspan(first_column, out.size()), encoding_of(0).scale, out.data());
    });
  }

  void join() {
    for_rows([&](int row, std::span<float> out) {
      float* next = out.data();
      for (size_t part = 0; part < node_.inputs.size() && row >= 0; ++part) {
        if (row < in(part).rows) {
          rescale(in(part).row(row), encoding_of(part).scale, next);
          next += in(part).columns;
        }
        if (node_.op != HtpOp::JoinColumns) row -= in(part).rows;
      }
    });
  }

  void norm() {
    const bool centres = node_.op == HtpOp::LayerNorm;
    for_rows([&](int row, std::span<float> x) {
      rescale(in(0).row(row), encoding_of(0).scale, x.data());
      const double mean = centres ? std::accumulate(x.begin(), x.end(), 0.0) / x.size() : 0;
      double squares = 0;
      for (const float value : x) squares += (value - mean) * (value - mean);
      const double gain_scale = encoding_of(1).scale / std::sqrt(squares / x.size() + node_.factor);
      for (size_t i = 0; i < x.size(); ++i) {
        x[i] = (x[i] - mean) * gain_scale * in(1).values[i] + (centres ? in(2).values[i] * encoding_of(2).scale : 0);
      }
    });
  }

  void softmax() {
    for_rows([&](int row, std::span<float> out) {
      std::ranges::copy(in(0).row(row), out.begin());
      for (size_t i = 0; node_.op == HtpOp::MaskedSoftmax && i < out.size(); ++i)
        out[i] = in(1).row(row)[i] == 0 ? out[i] : -FLT_MAX;
      htp_softmax(out, encoding_of(0).scale * node_.factor);
    });
  }

  void matmul() {
    const int planes = graph_.tensors[node_.output].planes;
    const bool is_transposed = node_.op == HtpOp::MatMulTransposed;
    const Matrix turned = is_transposed ? Matrix() : transposed(in(1));
    for (int plane = 0; plane < planes; ++plane) {
      const auto plane_of = [&](auto all) {
        all.rows /= planes;
        all.data = all.row(plane * all.rows);
        return all;
      };
      const int depth = in(0).columns;
      const Rows<const float> b =
          is_transposed ? plane_of(rows_of(in(1)))
                        : Rows<const float>{&turned.values[plane * depth], turned.rows, depth, size_t(turned.columns)};
      multiply_floats(plane_of(rows_of(in(0))), b, plane_of(writable_rows_of(out_)), &pool_);
    }
    for_rows([&](int /*row*/, std::span<float> out) {
      rescale(out, encoding_of(0).scale * encoding_of(1).scale, out.data());
    });
  }

  /// A 16-bit input is two int8 products, of its high and its low bytes. A last row of ones gives each channel's sum
  /// of weights, which undoes the offsets. The HTP drops bits of each term before it adds them: it rounds the products
  /// down, the zero point's share to nearest, and the bias towards zero.
  void conv(const Weight& weight) {
    const Matrix& x = in(0);
    const int zero = encoding_of(0).zero;
    const size_t width = weight.layout().padded_columns();
    std::vector<int8_t> bytes((2 * x.rows + 1) * width, 1);
    for (int row = 0; row < x.rows; ++row) {
      const float* steps = x.row(row).data();
      int8_t* high = &bytes[2 * row * width];
      int8_t* low = high + width;
      for (int i = 0, end = weight.columns; i < end; ++i) {
        const int stored = static_cast<int>(steps[i]) + zero;
        high[i] = static_cast<int8_t>((stored >> 8) - 128);
        low[i] = static_cast<int8_t>((stored & 255) - 128);
      }
    }
    const size_t channels = weight.rows;
    std::vector<int32_t> sums((2 * x.rows + 1) * channels);
    multiply_integers(bytes, weight, sums, pool_);

    const std::vector<float> channel_scales = weight.channel_scales();
    // As with other ops, what is finer than the output's step is not imitated.
    const int dropped = sum_step(encoding_of(0), weight) > encoding_.scale ? dropped_bits(encoding_of(0)) : 0;
    const int64_t step = 1 << dropped;
    const int32_t* weight_sums = &sums[2 * x.rows * channels];
    std::vector<int64_t> offsets(channels);
    for (size_t i = 0; i < channels; ++i) {
      const int64_t of_zero = (int64_t{zero} * weight_sums[i] + step / 2) >> dropped;
      offsets[i] = (node_.bias.empty() ? 0 : node_.bias[i] / step) - of_zero;
    }
    for_rows([&](int row, std::span<float> out) {
      const int32_t* high = &sums[2 * row * channels];
      const int32_t* low = high + channels;
      const double scale = static_cast<double>(step) * encoding_of(0).scale;
      for (size_t i = 0; i < channels; ++i) {
        const int64_t of_stored = int64_t{256} * high[i] + low[i] + int64_t{128} * 257 * weight_sums[i];
        out[i] = static_cast<double>((of_stored >> dropped) + offsets[i]) * scale * channel_scales[i];
      }
    });
  }

  const StaticGraph& graph_;
  const StaticNode& node_;
  const std::vector<Matrix>& values_;
  ThreadPool& pool_;
  Encoding encoding_;
  Matrix out_;
};

Matrix steps_of(const StaticTensor& tensor, const std::byte* stored) {
  Matrix steps(tensor.rows, tensor.columns);
  tensor.encoding.load(stored, 1, steps.values);
  return steps;
}

}  // namespace

void htp_softmax(std::span<float> scores, float scale) {
  constexpr float kCutOff = -10.5;
  const float top = std::ranges::max(scores);
  int64_t sum = 0;
  for (float& score : scores) {
    const float exponent = (score - top) * scale;
    const int whole = exponent > kCutOff ? static_cast<int>(std::exp(exponent) * 0x1p15F) : 0;
    score = static_cast<float>(whole);
    sum += whole;
  }
  const float steps_each = 0x1p16F / static_cast<float>(sum);
  for (float& score : scores) score = static_cast<float>(static_cast<int>(score * steps_each)) * 0x1p-16F;
}

float sum_step(const Encoding& input, const Weight& weight) {
  const std::vector<float> scales = weight.channel_scales();
  return std::ldexp(input.scale * length_of(scales) / std::sqrt(scales.size()), dropped_bits(input));
}

Matrix load_steps(const StaticTensor& tensor, const std::vector<Port>& ports) {
  return steps_of(tensor, find_port(ports, tensor.name, tensor.bytes()).bytes.data());
}

void emulate(const StaticGraph& graph, const std::vector<Weight>& weights, const std::vector<Port>& inputs,
             ThreadPool& pool, const TensorHook& hook) {
  std::vector<int> readers_left(graph.tensors.size());
  for (const StaticNode& node : graph.nodes) {
    for (const TensorId input : node.inputs) ++readers_left[input];
  }
  std::vector<Matrix> values(graph.tensors.size());
  for (const StaticNode& node : graph.nodes) {
    for (const TensorId input : node.inputs) {
      const StaticTensor& tensor = graph.tensors[input];
      if (values[input].rows > 0) continue;
      values[input] =
          tensor.role == Role::Input ? load_steps(tensor, inputs) : steps_of(tensor, tensor.stored().data());
    }
    values[node.output] = NodeEmulation(graph, node, values, pool).run(weights);
    hook(node, values[node.output]);
    for (const TensorId input : node.inputs) {
      if (--readers_left[input] == 0) values[input] = {};
    }
  }
}

void emulate_launch(const StaticGraph& graph, const std::vector<Weight>& weights, const Ports& ports, ThreadPool& pool,
                    Reporter& reporter, const TensorHook& hook) {
  emulate(graph, weights, ports.inputs, pool, [&](const StaticNode& node, Matrix& steps) {
    if (const StaticTensor& tensor = graph.tensors[node.output]; tensor.role == Role::Output) {
      tensor.encoding.store(steps.values, 1, find_port(ports.outputs, tensor.name, tensor.bytes()).bytes.data());
      reporter.check_cancelled();
    }
    if (hook) hook(node, steps);
  });
}

Emulator::Emulator(std::vector<StaticGraph> graphs, std::vector<Weight> weights, ThreadPool& pool)
    : graphs_(std::move(graphs)), weights_(std::move(weights)), pool_(pool) {
  for (const StaticGraph& graph : graphs_) check_shapes(graph, weights_);
}

void Emulator::execute(std::string_view graph, const Ports& ports, Reporter& reporter) {
  emulate_launch(find_graph(graphs_, graph), weights_, ports, pool_, reporter);
}

}  // namespace hexlm
