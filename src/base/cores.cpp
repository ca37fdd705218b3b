#include "base/system.hpp"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <thread>

namespace hexlm {

std::vector<int> allowed_cores() {
  cpu_set_t allowed;
  const bool is_known = ::sched_getaffinity(0, sizeof allowed, &allowed) == 0;
  const int end = is_known ? CPU_SETSIZE : static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
  std::vector<int> cores;
  for (int core = 0; core < end; ++core) {
    if (!is_known || CPU_ISSET(core, &allowed)) cores.push_back(core);
  }
  return cores;
}

std::vector<int> fast_cores(std::span<const int> cores, const fs::path& ratings) {
  std::vector<int> capacities;
  for (const int core : cores) {
    std::ifstream(ratings / ("cpu" + std::to_string(core)) / "cpu_capacity") >> capacities.emplace_back();
  }
  std::vector<int> fast;
  for (size_t i = 0; i < cores.size(); ++i) {
    if (2 * capacities[i] >= std::ranges::max(capacities)) fast.push_back(cores[i]);
  }
  return fast;
}

void stay_on(std::span<const int> cores) {
  cpu_set_t chosen;
  CPU_ZERO(&chosen);
  for (const int core : cores) CPU_SET(core, &chosen);
  ::sched_setaffinity(0, sizeof chosen, &chosen);
}

}  // namespace hexlm
