#include "engine/generate.hpp"
#include "support/allocations.hpp"
#include "support/models.hpp"

#ifndef HEXLM_SANITIZE

namespace hexlm::test {
namespace {

TEST(Generate, AllocatesNothingPerToken) {
  const TextCodec codec = TextCodec::load(data_path("models") / "llama");
  const std::unique_ptr<Model> model = make_cpu_model(tiny_quantized("llama"), shared_pool());
  const auto allocations_for = [&](int tokens) {
    const int before = allocations;
    generate(*model->start(256), codec, Tokens{5}, {.max_tokens = tokens, .ignore_eos = true, .sampling = {.seed = 1}});
    return allocations - before;
  };
  constexpr int kDoublings = 8;  // of the answer's text, and of the rows of logits
  EXPECT_LE(allocations_for(220) - allocations_for(20), kDoublings);
}

}  // namespace
}  // namespace hexlm::test

#endif
