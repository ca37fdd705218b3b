#pragma once

#include "formats/config.hpp"
#include "graph/builder.hpp"

namespace hexlm {

/// The graph that config.json describes, by its `model_type`. No weight is read.
Blueprint describe_model(const Config& config);

namespace families {

Blueprint llama(const Config& config);
Blueprint phi3(const Config& config);
Blueprint phimoe(const Config& config);
Blueprint qwen2(const Config& config);
Blueprint qwen3(const Config& config);

}  // namespace families
}  // namespace hexlm
