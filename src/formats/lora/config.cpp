#include "formats/lora/adapter.hpp"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.hpp"

namespace hexlm {

void require_mergeable(const Config& config) {
  const auto refusal = [&](const char* key, std::string_view problem) {
    return Error("{} {}", config.where(key), problem)
        .with_hint("if PEFT's merge_and_unload can merge this adapter, save its result and use that folder.");
  };
  const auto kind = config.get<std::string>("peft_type");
  if (kind != "LORA") throw refusal("peft_type", fmt::format("is {}, but hexlm merges only LORA adapters", kind));

  for (const char* key :
       {"alora_invocation_tokens", "arrow_config", "layer_replication", "target_parameters", "use_qalora"}) {
    const Json& value = config.json(key);
    if (!value.empty() && value != false) throw refusal(key, "asks for a variant of LoRA that hexlm cannot merge");
  }

  // These move part of each base weight into the adapter before training, and do so again whenever PEFT loads it.
  if (const Json& start = config.json("init_lora_weights"); start.is_string()) {
    const auto method = start.get<std::string>();
    if (method.starts_with("pissa") || method == "olora" || method == "corda" || method == "loftq") {
      throw refusal("init_lora_weights",
                    fmt::format("is {}, so the adapter fits only a base changed that way", method));
    }
  }
}

struct LoraConfig::PerModule::Override {
  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> pattern;
  double value;
};

LoraConfig::PerModule::PerModule(const Config& config, const char* key, const char* overrides_key)
    : usual_(config.get(key, 8.0)) {  // PEFT's default for both the rank and alpha
  if (!config.has(overrides_key)) return;
  const Config overrides = config.child(overrides_key);
  // The first match counts, and PEFT saves the keys in this same, sorted order.
  for (const std::string& pattern : overrides.keys()) {
    const std::string suffix = fmt::format(R"((?:^|\.)(?:{})$)", pattern);
    int code = 0;
    PCRE2_SIZE offset = 0;
    Override item{
        {pcre2_compile(reinterpret_cast<PCRE2_SPTR>(suffix.data()), suffix.size(), 0, &code, &offset, nullptr),
         pcre2_code_free}};
    if (!item.pattern) throw Error("{} is not a valid regular expression", overrides.where(pattern));
    item.value = overrides.get<double>(pattern);
    overrides_.push_back(std::make_shared<Override>(std::move(item)));
  }
}

double LoraConfig::PerModule::of(std::string_view module) const {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(pcre2_match_data_create(1, nullptr),
                                                                                  pcre2_match_data_free);
  for (const auto& item : overrides_) {
    const int result = pcre2_match(item->pattern.get(), reinterpret_cast<PCRE2_SPTR>(module.data()), module.size(), 0,
                                   0, match.get(), nullptr);
    if (result >= 0) return item->value;
    if (result != PCRE2_ERROR_NOMATCH) throw Error("a key of rank_pattern or alpha_pattern is too costly to match");
  }
  return usual_;
}

LoraConfig::LoraConfig(const Config& config)
    : config_(config), rank_(config, "r", "rank_pattern"), alpha_(config, "lora_alpha", "alpha_pattern") {
  require_mergeable(config);
}

int LoraConfig::rank_of(std::string_view module) const {
  const double rank = rank_.of(module);
  if (rank < 1 || rank > INT32_MAX) throw Error("{} gives a rank of {}", config_.source(), rank);
  return static_cast<int>(rank);
}

float LoraConfig::scale_of(std::string_view module) const {
  const double rank = rank_of(module);
  return static_cast<float>(alpha_.of(module) / (config_.get("use_rslora", false) ? std::sqrt(rank) : rank));
}

std::vector<int> LoraConfig::trained_tokens(std::string_view module) const {
  constexpr const char* kKey = "trainable_token_indices";
  if (!config_.json(kKey).is_object()) return config_.get<std::vector<int>>(kKey);
  const Config by_module = config_.child(kKey);
  for (const std::string& name : by_module.keys()) {
    if (module.ends_with(name)) return by_module.get<std::vector<int>>(name);
  }
  throw Error("{} has no entry for {}", config_.where(kKey), module);
}

bool LoraConfig::is_copied(std::string_view module) const {
  const auto saved = config_.get("modules_to_save", std::vector<std::string>());
  return std::any_of(saved.begin(), saved.end(), [&](const std::string& name) { return module.ends_with(name); });
}

}  // namespace hexlm
