#pragma once

#include "compiler/plan.hpp"

// What a planned build will take on a phone. All of it leaves out the buffer that graphs spill into.
namespace hexlm {

/// For one sequence.
struct PhoneMemory {
  int context = 0;
  int64_t kv_bytes = 0;
  int64_t bytes = 0;  // with the binaries, the embedding table and the other buffers
};

/// For each length of the layout, shortest first.
std::vector<PhoneMemory> phone_memory(const Graph& graph, const Plan& plan);

/// What a phone holds more while it encodes an image.
int64_t tower_memory(const Graph& tower, const Plan& plan);

/// One of the DSP's address spaces.
struct Domain {
  std::vector<int> binaries;
  std::vector<int> draft_binaries;
  std::vector<int> tower_binaries;
  Shard sum;  // of their sizes
};

/// As QNN does it: each binary in turn goes into the first domain with room. A draft model and a tower, which may
/// be null, come last.
std::vector<Domain> place_in_domains(const Plan& text, const Plan* draft, const Plan* tower);

}  // namespace hexlm
