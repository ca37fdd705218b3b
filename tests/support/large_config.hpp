#pragma once

#include <nlohmann/json.hpp>

#include "formats/config.hpp"
#include "support/support.hpp"

namespace hexlm::test {

inline Config qwen3_4b_config() {
  Json config = read_json(data_path("models/qwen3/config.json"));
  config.erase("layer_types");
  config.update({{"hidden_size", 2560},
                 {"intermediate_size", 9728},
                 {"num_hidden_layers", 36},
                 {"num_attention_heads", 32},
                 {"num_key_value_heads", 8},
                 {"head_dim", 128},
                 {"vocab_size", 151936},
                 {"max_position_embeddings", 40960}});
  return Config::parse(config.dump(), "config");
}

}  // namespace hexlm::test
