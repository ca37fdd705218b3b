#pragma once

#include "base/thread_pool.hpp"

namespace hexlm {

/// The most that the pool's threads can do in a second, with the instruction set in use.
struct Ceilings {
  double bytes = 0;  // read from main memory
  double integer_multiply_adds = 0;
  double float_multiply_adds = 0;
};

/// Takes about a second, and 512 MB of memory.
Ceilings measure_ceilings(ThreadPool& pool);

}  // namespace hexlm
