#pragma once

#include <span>

#include "harness.hpp"
#include "support/plain.hpp"

namespace hexlm::test {

inline constexpr int kTinyVocabulary = 53;
inline constexpr int kTinyInner = 70;  // of the MLPs and the experts
inline constexpr int kTinyLongAfter = 20;

/// Three layers with every op and ragged sizes throughout. Its matrices take the given storages in turn.
Graph tiny_graph(std::span<const Kept> storages, bool long_rope = false);

Tokens tiny_tokens(int count, uint32_t seed = 1);

}  // namespace hexlm::test
