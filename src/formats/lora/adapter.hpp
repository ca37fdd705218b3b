#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/tensor.hpp"
#include "formats/config.hpp"

// What a LoRA adapter's files say, and what its tensors do to a weight.
namespace hexlm {

/// Refuses, by name, any adapter whose effect is more than a change to the base's weights as they are.
void require_mergeable(const Config& config);

/// What an adapter_config.json says about merging. Modules have PEFT's names: "model.layers.0.self_attn.q_proj".
class LoraConfig {
 public:
  /// Throws as `require_mergeable` does.
  explicit LoraConfig(const Config& config);

  int rank_of(std::string_view module) const;

  /// The factor in front of B × A.
  float scale_of(std::string_view module) const;

  bool uses_dora() const { return config_.get("use_dora", false); }

  /// The tokens whose rows of the module's table were trained, in the order in which they are saved.
  std::vector<int> trained_tokens(std::string_view module) const;

  /// Whether PEFT trained a copy of the module, which parts it from any module that it was tied to.
  bool is_copied(std::string_view module) const;

 private:
  /// A setting that regular expressions override for some modules.
  class PerModule {
   public:
    PerModule(const Config& config, const char* key, const char* overrides_key);
    double of(std::string_view module) const;

   private:
    struct Override;
    double usual_;
    std::vector<std::shared_ptr<const Override>> overrides_;
  };

  Config config_;
  PerModule rank_;
  PerModule alpha_;
};

/// What LoRA learned for one weight. A linear layer's weight is [outputs, inputs]; a table's is the transpose.
struct LoraUpdate {
  Tensor a;                          // [rank, inputs]
  Tensor b;                          // [outputs, rank]
  std::optional<Tensor> magnitudes;  // DoRA's: [outputs]
  float scale = 1;
  bool transposed = false;

  Shape weight_shape() const;

  /// weight + scale × B × A in F32; with DoRA, each output's weights are then scaled to its magnitude.
  Tensor applied_to(const Tensor& weight) const;
};

}  // namespace hexlm
