#include "graphs.hpp"

#include <random>

namespace hexlm::test {
namespace {

constexpr int kHidden = 40;

class TinyBuilder {
 public:
  TinyBuilder(std::span<const Kept> storages, bool long_rope) : storages_(storages) {
    graph_.max_context = 1000;
    graph_.ropes = {{.frequencies = {1, 0.3F, 0.1F, 0.01F, 0.001F}},
                    {.frequencies = {0.7F, 0.2F, 0.02F}, .magnitude = 1.1F, .axes = {0, 1, 2}}};
    if (long_rope) {
      graph_.ropes[0].long_after = kTinyLongAfter;
      graph_.ropes[0].long_frequencies = {0.5F, 0.1F, 0.02F, 0.002F, 0.0001F};
      graph_.ropes[0].long_magnitude = 1.2F;
    }
  }

  Graph build() && {
    const WeightId table = matrix(kTinyVocabulary, kHidden);
    ValueId x = add(Embed{table}, {});

    layer_ = 0;
    x = add(Add{}, {x, attention(rms_norm(x), {.heads = 4, .kv_heads = 2, .head_dim = 10}, 0)});
    x = add(Add{}, {x, mlp(rms_norm(x), Nonlinearity::Silu)});

    layer_ = 1;
    const ValueId normed = add(LayerNorm{vector(kHidden, 1), vector(kHidden, 0), 1e-5F}, {x});
    x = add(Add{}, {x, attention(normed, {.heads = 3, .kv_heads = 1, .head_dim = 18, .window = 7}, 1)});
    x = add(Add{}, {x, mlp(normed, Nonlinearity::Gelu)});

    layer_ = 2;
    x = add(Add{}, {x, attention(rms_norm(x), {.heads = 2, .kv_heads = 2, .head_dim = 16}, 0)});
    x = add(Add{}, {x, experts(rms_norm(x))});

    layer_ = 3;
    x = add(RmsNorm{kNoWeight, 1e-5F}, {add(SelectRows{}, {x})});
    graph_.outputs = {{kLogits, add(Linear{table}, {linear(x, kHidden)})}};
    return std::move(graph_);
  }

 private:
  ValueId add(Op op, std::vector<ValueId> inputs) {
    return graph_.add({fmt::format("node{}", graph_.size()), std::move(op), std::move(inputs), layer_});
  }

  WeightId keep(Weight weight) {
    graph_.weights.push_back(std::move(weight));
    return static_cast<WeightId>(graph_.weights.size()) - 1;
  }

  WeightId matrix(int rows, int columns) {
    return keep(random_weight(rows, columns, storages_[matrices_++ % storages_.size()], graph_.weights.size()));
  }

  WeightId vector(int size, float mean) {
    Matrix values = random_matrix(1, size, graph_.weights.size(), 0.2F);
    for (float& value : values.values) value += mean;
    return keep(guarded(float_weight("vector", values)));
  }

  ValueId linear(ValueId x, int outputs) {
    return add(Linear{matrix(outputs, graph_.nodes[x].width), layer_ == 1 ? vector(outputs, 0) : kNoWeight}, {x});
  }

  ValueId rms_norm(ValueId x, int groups = 1) {
    return add(RmsNorm{vector(graph_.nodes[x].width / groups, 1), 1e-5F, groups}, {x});
  }

  ValueId attention(ValueId x, Attention op, int rope) {
    const auto rotated = [&](int heads) {
      return add(Rope{rope, op.head_dim}, {rms_norm(linear(x, heads * op.head_dim), heads)});
    };
    op.scale = 0.25F;
    return linear(add(op, {rotated(op.heads), rotated(op.kv_heads), linear(x, op.kv_heads * op.head_dim)}), kHidden);
  }

  ValueId mlp(ValueId x, Nonlinearity nonlinearity) {
    return linear(add(Gated{nonlinearity}, {linear(x, kTinyInner), linear(x, kTinyInner)}), kHidden);
  }

  ValueId experts(ValueId x) {
    Experts op = {.chosen = 2, .margin = 100, .nonlinearity = Nonlinearity::GeluTanh};
    for (int i = 0; i < 4; ++i) {
      op.experts.push_back({matrix(kTinyInner, kHidden), matrix(kTinyInner, kHidden), matrix(kHidden, kTinyInner)});
    }
    return add(op, {x, linear(x, 4)});
  }

  std::span<const Kept> storages_;
  Graph graph_;
  int layer_ = -1;
  size_t matrices_ = 0;
};

}  // namespace

Graph tiny_graph(std::span<const Kept> storages, bool long_rope) { return TinyBuilder(storages, long_rope).build(); }

Tokens tiny_tokens(int count, uint32_t seed) {
  std::minstd_rand generator(seed);
  Tokens tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(generator() % kTinyVocabulary);
  return tokens;
}

}  // namespace hexlm::test
