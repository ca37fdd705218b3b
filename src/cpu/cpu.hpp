#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <string_view>

#include "backend/backend.hpp"
#include "base/thread_pool.hpp"

namespace hexlm {

/// Where the time goes, summed over all calls. It takes no lock, so profile one sequence at a time.
struct CpuProfile {
  struct Entry {
    std::string_view name;
    int64_t calls = 0;
    double seconds = 0;
    int64_t bytes = 0;  // of the weights, or for attention of the KV cache, counted once a call
    int64_t multiply_adds = 0;
    int64_t in_floats = 0;  // of those
    int64_t in_shorts = 0;  // of those too; each takes as long as two of bytes
  };

  Entry linear{"linear"};
  Entry head{"head"};  // the linear nodes after the last layer
  Entry attention{"attention"};
  Entry experts{"experts"};
  Entry elementwise{"elementwise"};  // embedding, norms, RoPE, gating, sums and quantizing, which run fused

  std::array<Entry, 5> entries() const { return {linear, head, attention, experts, elementwise}; }
};

struct CpuOptions {
  int chunk = 0;                   // rows that run at once; 0 lets the backend choose. Results do not depend on it.
  bool float_activations = false;  // keeps activations and the KV cache in f32, to show the weights' error alone
  int kv_bits = 0;                 // 16, or 8 with a scale for each row of each head; 0 is a package's own, or 16
  bool pages_out = false;          // holds only a layer of mapped weights at a time, which is slow in decode
  bool shortlists = false;         // computes unlikely tokens' logits in 4 bits, unless a batch wants the full head
  CpuProfile* profile = nullptr;   // optional; must outlive the model
};

/// Runs the graph on this CPU's best kernels. Quantized weights meet int8 activations with a scale for each group of
/// TileLayout::kGroup, and the KV cache is f16; a graph with only float weights runs wholly in f32.
/// A row's logits are bit-identical whatever the chunking or the number of threads. The pool must outlive the model.
std::unique_ptr<Model> make_cpu_model(Graph graph, ThreadPool& pool, const CpuOptions& options = {});

/// Gets a row of logits for each sequence, and replaces each one's token with its next.
using NextTokens = std::function<void(const Matrix& logits, Tokens& tokens)>;

/// Runs several sequences of `rows` tokens side by side, so that a step reads the weights once for all of them.
void run_in_lockstep(Graph graph, ThreadPool& pool, Tokens first_tokens, int rows, const NextTokens& next);

/// The most that the pool's threads can do in a second, with the instruction set in use.
struct Ceilings {
  double bytes = 0;  // read from main memory
  double integer_multiply_adds = 0;
  double float_multiply_adds = 0;
};

/// Takes about a second, and 512 MB of memory.
Ceilings measure_ceilings(ThreadPool& pool);

}  // namespace hexlm
