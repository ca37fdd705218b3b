#include "verify/scoring/score.hpp"

#include <cmath>
#include <map>

#include "backend/logits.hpp"
#include "base/error.hpp"
#include "quant/math/algebra.hpp"
#include "quant/math/backpropagate.hpp"
#include "quant/math/walk.hpp"
#include "quant/passes/passes.hpp"

namespace hexlm {
namespace {

/// Whether the two have the same nodes, and residual streams that point the same way.
bool are_comparable(const Graph& a, const Graph& b, const Window& window, ThreadPool& pool) {
  const auto alike = [](const Node& x, const Node& y) {
    return x.op.index() == y.op.index() && x.inputs == y.inputs && x.width == y.width;
  };
  if (!std::ranges::equal(a.nodes, b.nodes, alike)) return false;
  const Matrix x = evaluate(a, a.nodes[0], {}, window, pool);
  const Matrix y = evaluate(b, b.nodes[0], {}, window, pool);
  return inner_product(x, y) > 0.9 * std::sqrt(inner_product(x, x) * inner_product(y, y));
}

/// x * weight, a band of the weight at a time: a head in floats can take gigabytes.
Matrix times_weight(const Matrix& x, const Weight& weight, ThreadPool& pool) {
  constexpr int kBand = 2048;
  Matrix result(x.rows, weight.columns);
  for (int first = 0; first < weight.rows; first += kBand) {
    Matrix band(std::min(kBand, weight.rows - first), weight.columns);
    pool.for_each(band.rows, [&](int row, int /*thread*/) { weight.read_row(first + row, band.row(row)); });
    multiply_floats(view_of(x, 0, x.rows, first, band.rows), rows_of(transposed(band)), writable_rows_of(result), &pool,
                    true);
  }
  return result;
}

class Attributor {
 public:
  Attributor(const Graph& quantized, const Graph& original, std::span<const Exercise> exercises,
             std::span<const Window> windows, ThreadPool& pool)
      : quantized_(quantized), original_(original), exercises_(exercises), windows_(windows), pool_(pool) {
    for (const Exercise& exercise : exercises) tokens_ += static_cast<int>(exercise.scored.size());
  }

  Attribution run(Reporter& reporter) && {
    {
      Progress progress(reporter, "running the reference", (original_.layers() + 1) * std::ssize(windows_));
      for (int layer = -1; layer < original_.layers(); ++layer) pass_layer(before_head_, layer, pool_, progress);
    }
    const BackwardPass pass = {.label = "tracing the error",
                               .start = std::bind_front(&Attributor::start, this),
                               .visit = std::bind_front(&Attributor::charge, this),
                               .finish_layer = [&](int layer) { original_.page_out(layer); }};
    backpropagate(quantized_, windows_, pass, pool_, reporter);
    Attribution result{kl_};
    for (const auto& entry : blames_) {
      if (entry.second.kl != 0) result.tensors.push_back(entry.second);  // no gradient reaches a router
    }
    std::ranges::stable_sort(result.tensors, std::greater<>(), &Blame::kl);
    return result;
  }

 private:
  Matrix start(size_t window, const Matrix& head_input, const Matrix& logits) {
    Walker reference = std::move(before_head_[window]);
    reference.run_up_to(original_.size(), pool_);
    const float cap = quantized_.outputs.front().cap;
    Matrix& expected = reference.values.at(original_.size() - 1);
    cap_logits(expected.values, cap);
    Matrix gradient(logits.rows, logits.columns);
    for (const int scored : exercises_[window].scored) {
      const std::span found = logits.row(scored - 1);
      const std::span wanted = expected.row(scored - 1);
      const float found_shift = log_normalizer(found);
      const float wanted_shift = log_normalizer(wanted);
      // The floor keeps the products that follow clear of subnormal numbers, which are slow.
      const auto probability = [](float logarithm) { return std::exp(std::max(logarithm, -25.0F)); };
      for (int i = 0; i < logits.columns; ++i) {
        const float slope = cap > 0 ? 1 - found[i] * found[i] / (cap * cap) : 1;
        gradient.row(scored - 1)[i] =
            slope * (probability(found[i] - found_shift) - probability(wanted[i] - wanted_shift));
      }
      kl_ += divergence(wanted, found) / tokens_;
    }
    const Matrix uncapped =
        cap > 0 ? evaluate(quantized_, quantized_.nodes.back(), {&head_input}, windows_[window], pool_) : Matrix();
    charge({quantized_.size() - 1, window, {&head_input}, cap > 0 ? uncapped : logits, gradient, {}});
    return times_weight(gradient, quantized_.weights[quantized_.head_weight()], pool_);
  }

  void charge(const NodeGradients& at) {
    const Node& node = quantized_.nodes[at.id];
    const std::vector<WeightId> weights = weights_of(node.op);
    if (weights.empty() || quantized_.weights[weights[0]].rows == 1) return;
    Matrix error = evaluate(original_, original_.nodes[at.id], at.inputs, windows_[at.window], pool_);
    add_scaled(error, at.output, -1);

    const Weight& first = quantized_.weights[weights[0]];
    Blame fresh = {node.is<Experts>() ? node.name : first.name, first.format};
    for (const WeightId id : weights) fresh.bytes += static_cast<int64_t>(quantized_.weights[id].data.data.size());
    blames_.try_emplace(weights[0], fresh).first->second.kl -= inner_product(error, at.of_output) / 2 / tokens_;
  }

  const Graph& quantized_;
  const Graph& original_;
  std::span<const Exercise> exercises_;
  std::span<const Window> windows_;
  ThreadPool& pool_;
  int tokens_ = 0;
  double kl_ = 0;
  std::vector<Walker> before_head_ = walkers_for(original_, windows_);
  std::map<WeightId, Blame> blames_;
};

}  // namespace

Attribution attribute_divergence(const Graph& quantized, Graph original, std::span<const Exercise> exercises,
                                 const WeightStore& store, ThreadPool& pool, Reporter& reporter) {
  std::vector<Window> windows;
  for (const Exercise& exercise : exercises) windows.push_back(Window::of_text(exercise.tokens));
  // Tensors can be compared only once the original has been through the same changes of basis.
  if (!are_comparable(quantized, original, windows.front(), pool)) rotate(original, store, pool, reporter);
  if (!are_comparable(quantized, original, windows.front(), pool))
    throw Error("the error cannot be traced to tensors, since the model was not quantized from this reference");
  balance_like(original, quantized, store, pool, reporter);
  return Attributor(quantized, original, exercises, windows, pool).run(reporter);
}

}  // namespace hexlm
