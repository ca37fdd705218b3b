#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "formats/config.hpp"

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

}  // namespace hexlm
