#pragma once

#include "models/blocks.hpp"
#include "support/models.hpp"

namespace hexlm::test {

inline constexpr int kStatefulWindow = 6;
inline constexpr const char* kExtraInput = "extra";
inline constexpr const char* kSideOutput = "side";

inline Matrix random_rows(int rows, int columns, uint32_t seed, float deviation = 1) {
  Matrix matrix(rows, columns);
  matrix.values = random_floats(matrix.values.size(), seed, deviation);
  return matrix;
}

/// All in one: convolutions, a delta rule, a layer that reads an earlier one's window, rows that the caller gives to a
/// layer, and an output from the middle. It has the tiny llama's vocabulary.
inline Graph stateful_model() {
  const Settings s{.vocabulary = tiny_model("llama").output_width(),
                   .hidden = 64,
                   .intermediate = 80,
                   .heads = 4,
                   .kv_heads = 2,
                   .head_dim = 16,
                   .epsilon = 1e-5};
  GraphBuilder builder;
  Graph& graph = builder.blueprint.graph;
  graph.max_context = 2048;
  graph.ropes = {{.frequencies = {1, 0.3F, 0.1F, 0.03F, 0.01F, 0.003F, 0.001F, 0.0003F}}};
  const Scope model(builder, "model");
  const auto layer = [&](int index) { return model / "layers" / (builder.layer = index); };
  const auto normed = [&](const Scope& scope, Value x) { return rms_norm(scope / "norm", x, s); };

  const auto convolve = [&](const Scope& scope, Value x, int taps) {
    x = linear(scope / "in_proj", normed(scope, x), 48);
    return linear(scope / "out_proj", scope.emit(CausalConv{scope.vector("taps", x.width() * taps), taps}, {x}),
                  s.hidden);
  };

  Value x = (model / "embed").emit(Embed{(model / "embed").matrix("weight", s.vocabulary, s.hidden)}, {});
  Scope own = layer(0) / "attn";
  const Qkv shared = project_qkv(own, normed(own, x), s, Bias::No);
  x = x + attend_without_rope(own, shared, s, kStatefulWindow, Bias::No);
  x = x + convolve(layer(0) / "conv", x, 4);
  const Value early = x = x + (layer(0) / "given").emit(InputRows{kExtraInput, s.hidden}, {});

  own = layer(1) / "attn";
  const Value queries = linear(own / "q_proj", normed(own, x), s.hidden);
  x = x + attend_without_rope(own, {queries, shared.keys, shared.values}, s, kStatefulWindow, Bias::No);
  own = layer(1) / "delta";
  const Value mixer_input = normed(own, x);
  const DeltaRule rule = {
      {own.vector("taps", 48 * 3), 3}, own.vector("speeds", 2), own.vector("bias", 2), {kNoWeight, 1, 2}, 1, 8, 16};
  const Value mixed = own.emit(rule, {linear(own / "qkv", mixer_input, 48), linear(own / "a", mixer_input, 2),
                                      linear(own / "b", mixer_input, 2)});
  x = x + linear(own / "out_proj", mixed, s.hidden);
  x = x + gated_mlp(layer(1) / "mlp", normed(layer(1) / "mlp", x), s);

  own = layer(2) / "attn";
  x = x + attend(own, project_qkv(own, normed(own, x), s, Bias::No), s, /*window=*/0, Bias::No);
  x = x + convolve(layer(2) / "conv", x, 2);

  builder.layer = 3;
  const auto head = [&](const Scope& scope, Value stream, int width) {
    return linear(scope, normed(scope, (scope / "rows").emit(SelectRows{}, {stream})), width);
  };
  const Value side = head(model / "side", early, 24);
  head(model / "head", x, s.vocabulary).give_as(kLogits);
  side.give_as(kSideOutput);

  uint32_t seed = 0;
  for (Weight& weight : graph.weights) {
    Matrix values = random_rows(weight.rows, weight.columns, ++seed, weight.rows == 1 ? 0.4F : 0.15F);
    for (float& value : values.values) value += weight.name.ends_with("norm.weight") ? 1 : 0;
    for (float& value : values.values) value -= weight.name.ends_with("speeds") ? 5 : 0;  // for a long memory
    weight = float_weight(weight.name, values);
  }
  graph.check_structure();
  return std::move(graph);
}

inline Window stateful_window(int rows, uint32_t seed) {
  Window window = Window::of_text(random_tokens(rows, seed));
  window.inputs[kExtraInput] = random_rows(rows, 64, seed, 0.3F);
  return window;
}

inline Graph stateful_quantized() {
  Graph graph = stateful_model();
  round_to_nearest(graph, Recipe::named("w8a16").formats(graph), shared_pool(), Reporter::silent());
  calibrate_ranges(graph, {stateful_window(256, 1), Window::of_text(random_tokens(256, 2))}, shared_pool(),
                   Reporter::silent());
  return graph;
}

}  // namespace hexlm::test
