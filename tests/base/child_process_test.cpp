#include "base/child_process.hpp"

#include <unistd.h>

#include <csignal>

#include "support/support.hpp"

namespace hexlm::test {
namespace {

using Packet = ChildProcess::Packet;

Packet obey(Packet request) {
  if (request[0] == "refuse") throw Error("no").with_hint("ask nicely");
  if (request[0] == "crash") {
    fmt::print(stderr, "last words\n");
    std::raise(SIGSEGV);
  }
  while (request[0] == "hang") ::pause();
  for (volatile bool spins = request[0] == "spin"; spins;) continue;
  return request;
}

class ChildProcessTest : public ::testing::Test {
 protected:
  Progress progress{Reporter::silent(), "test", 0};
};

TEST_F(ChildProcessTest, CarriesLargePacketsAndErrors) {
  ChildProcess child("the child", obey);
  const Packet large = {"echo", "", std::string(3'000'000, '\0')};
  EXPECT_TRUE(child.call(large, 60, progress) == large);
  EXPECT_EQ(error_of([&] { child.call({"refuse"}, 60, progress); }), "no\nask nicely");
  EXPECT_THAT(child.call({"still here"}, 60, progress), ElementsAre("still here"));
}

TEST_F(ChildProcessTest, ACrashBecomesAnError) {
  ChildProcess child("the child", obey);
  EXPECT_THAT(error_of([&] { child.call({"crash"}, 60, progress); }),
              AllOf(HasSubstr("the child crashed"), HasSubstr("last words")));
  EXPECT_THAT(error_of([&] { child.call({"echo"}, 60, progress); }), HasSubstr("has ended"));
}

TEST_F(ChildProcessTest, AHangBecomesAnError) {
  for (const char* way : {"hang", "spin"}) {
    ChildProcess child("the child", obey);
    EXPECT_THAT(error_of([&] { child.call({way}, 0.2, progress); }), HasSubstr("the child hung"));
  }
}

}  // namespace
}  // namespace hexlm::test
