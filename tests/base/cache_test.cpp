#include "base/cache.hpp"

#include <fstream>
#include <thread>

#include "support/support.hpp"

namespace hexlm::test {
namespace {

class CacheTest : public ::testing::Test {
 protected:
  CacheTest() {
    write_file(file, contents);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }

  bool passes(const Cache& cache) {
    return cache.has_hash(file, hash_text(contents), [&](std::span<const std::byte> bytes) {
      ++readings;
      return hash_bytes(bytes);
    });
  }

  TempDir folder;
  fs::path file = folder / "large";
  std::string contents = std::string(17 << 20, 'a');
  int readings = 0;
};

TEST_F(CacheTest, ALargeFileIsHashedOnceAndAgainWhenItHasChanged) {
  const Cache cache(folder / "cache");
  EXPECT_TRUE(passes(cache) && passes(cache));
  EXPECT_EQ(readings, 1);
  EXPECT_FALSE(cache.has_hash(file, hash_text("another manifest's")));

  EXPECT_TRUE(passes(cache));
  const fs::file_time_type written = fs::last_write_time(file);
  std::fstream(file, std::ios::in | std::ios::out).put('b');
  fs::last_write_time(file, written);
  EXPECT_FALSE(passes(cache) || passes(cache));
}

TEST_F(CacheTest, WithoutAFolderItIsHashedEachTime) {
  for (const Cache& cache : {Cache(""), Cache(file / "no folder")}) EXPECT_TRUE(passes(cache) && passes(cache));
  EXPECT_EQ(readings, 4);
}

}  // namespace
}  // namespace hexlm::test
