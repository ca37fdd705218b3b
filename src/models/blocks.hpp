#pragma once

#include <functional>

#include "graph/builder.hpp"
#include "models/settings.hpp"

// What families are made of. Each block names its tensors as transformers does.
namespace hexlm {

enum class Bias : bool { No, Yes };

/// `Bias::Yes` if the config's `key` is true.
Bias read_bias(const Config& config, std::string_view key);

Value linear(const Scope& scope, Value x, int outputs, Bias bias = Bias::No);

/// With `width`, these normalize each run of that many channels: a head, or a patch.
Value rms_norm(const Scope& scope, Value x, const Settings& s, int width = 0);
Value layer_norm(const Scope& scope, Value x, const Settings& s, int width = 0);

struct Qkv {
  Value queries;
  Value keys;
  Value values;
};

/// q_proj, k_proj and v_proj.
Qkv project_qkv(const Scope& scope, Value x, const Settings& s, Bias bias);

/// Turns the queries and keys by one of the graph's RoPEs.
Qkv with_rope(const Scope& scope, const Qkv& qkv, const Settings& s, int spec = 0);

/// A window of 0 sees every earlier row.
Value causal_attention(const Scope& scope, const Qkv& qkv, const Settings& s, int window);

/// RoPE, causal attention and o_proj.
Value attend(const Scope& scope, const Qkv& qkv, const Settings& s, int window, Bias output_bias);
Value attend_without_rope(const Scope& scope, const Qkv& qkv, const Settings& s, int window, Bias output_bias);

/// gate_proj, up_proj and down_proj.
Value gated_mlp(const Scope& scope, Value x, const Settings& s, Bias bias = Bias::No);

/// Experts with the tensors of `names`, for gate, up and down, and their router "gate". `op` says how they are chosen.
Value mixture(const Scope& scope, Value x, Experts op, int experts, int channels,
              const std::array<const char*, 3>& names);

/// The parts of a decoder that differ among families.
struct DecoderBlocks {
  std::vector<RopeSpec> ropes;
  std::function<Value(const Scope& layer, Value x, int index)> layer;
  std::function<Value(const Scope& scope, Value x, const Settings& s)> final_norm =
      [](const Scope& scope, Value x, const Settings& s) { return rms_norm(scope, x, s); };
  std::string final_norm_name = "norm";
  Bias head_bias = Bias::No;
  float logit_cap = 0;
};

/// The embedding, the layers, the final norm, and unless it is an embedder the head.
Blueprint language_model(const Settings& s, const DecoderBlocks& decoder);

}  // namespace hexlm
