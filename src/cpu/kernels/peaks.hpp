#pragma once

#include "cpu/kernels/vectors.hpp"

// Loops that do nothing but one kind of work, as fast as a core can. They give the ceilings of a profile.
namespace hexlm::cpu {
namespace {

/// Makes the compiler compute the value.
template <class Vector>
HEXLM_INLINE void keep(Vector value) {
  asm volatile("" : : "m"(value));
}

/// Repeats `step` on enough vectors to hide its latency on every pipe. Returns how often it ran.
template <class Vector, class Step>
HEXLM_INLINE int64_t repeat_on_chains(int rounds, Step step) {
  constexpr int kChains = 12;
  Vector chains[kChains];
  HEXLM_UNROLL
  for (int i = 0; i < kChains; ++i) chains[i] = Vector{} + static_cast<decltype(+chains[0][0])>(rounds + i);
  for (int round = 0; round < rounds; ++round) {
    HEXLM_UNROLL
    for (Vector& chain : chains) chain = step(chain);
  }
  HEXLM_UNROLL
  for (const Vector chain : chains) keep(chain);
  return int64_t{rounds} * kChains;
}

template <class V>
int64_t spin_floats(int rounds) {
  using Floats = typename V::Floats;
  const auto half = splat<Floats>(0.5F);
  return V::kLanes * repeat_on_chains<Floats>(rounds, [&](Floats x) { return V::fma(x, half, half); });
}

/// `Isa::peak_step(sums)` is its fastest way to add kPeakProducts products of bytes.
template <class Isa>
int64_t spin_integers(int rounds) {
  using Ints = typename Isa::Ints;
  return Isa::kPeakProducts * repeat_on_chains<Ints>(rounds, [](Ints x) { return Isa::peak_step(x); });
}

/// Reads as the kernels do: several streams in turns, with prefetches.
template <class V>
void read_through(const std::byte* data, size_t size) {
  using Words = typename V::Words;
  constexpr size_t kStreams = kMemoryStreams<V>;
  constexpr size_t kAhead = 4096 / kStreams;
  Words all = {};
  for (size_t at = 0; at + kAlignment <= size / kStreams; at += kAlignment) {
    HEXLM_UNROLL
    for (size_t stream = 0; stream < kStreams; ++stream) {
      const std::byte* line = data + stream * (size / kStreams) + at;
      __builtin_prefetch(line + kAhead);
      all ^= load<Words>(line);
    }
  }
  keep(all);
}

}  // namespace
}  // namespace hexlm::cpu
