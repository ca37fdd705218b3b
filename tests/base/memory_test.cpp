#include "base/system.hpp"

#include "support/support.hpp"

namespace hexlm::test {
namespace {

TEST(AvailableMemory, IsTheKernelsFigureWithinAContainersLimit) {
  const TemporaryFolder root;
  EXPECT_EQ(available_memory(root.path()), 0);
  fs::create_directories(root.path() / "proc");
  fs::create_directories(root.path() / "sys/fs/cgroup");
  write_file(root.path() / "proc/meminfo",
             "MemTotal:  9000 kB\nMemFree:  100 kB\nMemAvailable:  4000 kB\nCached: 7 kB\n");
  EXPECT_EQ(available_memory(root.path()), 4'096'000);
  for (const auto& [limit, bytes] :
       {std::pair("max\n", 4'096'000), {"8000000\n", 4'096'000}, {"1000000\n", 1'000'000}}) {
    write_file(root.path() / "sys/fs/cgroup/memory.max", limit);
    EXPECT_EQ(available_memory(root.path()), bytes) << limit;
  }
}

}  // namespace
}  // namespace hexlm::test
