#pragma once

#include <cstdint>

#include "base/thread_pool.hpp"
#include "cpu/kernels/kernels.hpp"

namespace hexlm::cpu {

/// What the ops run on.
struct Machine {
  const Kernels& kernels;
  ThreadPool& pool;
};

/// What an op did, for the profile.
struct Work {
  int64_t bytes = 0;
  int64_t multiply_adds = 0;
  int64_t in_floats = 0;  // of those
  int64_t in_shorts = 0;  // of those too

  Work& operator+=(const Work& more) {
    bytes += more.bytes;
    multiply_adds += more.multiply_adds;
    in_floats += more.in_floats;
    in_shorts += more.in_shorts;
    return *this;
  }
};

/// The result of the first `choose_kernels()`.
const Kernels& default_kernels();

}  // namespace hexlm::cpu
