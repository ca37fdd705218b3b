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
  return request;
}

class ChildProcessTest : public ::testing::Test {
 protected:
  Progress progress{Reporter::silent(), "test", 0};
};

TEST_F(ChildProcessTest, CarriesLargePacketsAndErrors) {
  ChildProcess child("the child", 60, obey);
  const Packet large = {"echo", "", std::string(3'000'000, '\0')};
  EXPECT_TRUE(child.call(large, progress) == large);
  EXPECT_EQ(error_of([&] { child.call({"refuse"}, progress); }), "no\nask nicely");
  EXPECT_THAT(child.call({"still here"}, progress), ElementsAre("still here"));
}

TEST_F(ChildProcessTest, ACrashBecomesAnError) {
  ChildProcess child("the child", 60, obey);
  EXPECT_THAT(error_of([&] { child.call({"crash"}, progress); }),
              AllOf(HasSubstr("the child crashed"), HasSubstr("last words")));
  EXPECT_THAT(error_of([&] { child.call({"echo"}, progress); }), HasSubstr("has ended"));
}

TEST_F(ChildProcessTest, AHangBecomesAnError) {
  ChildProcess child("the child", 0.2, obey);
  EXPECT_THAT(error_of([&] { child.call({"hang"}, progress); }), HasSubstr("the child hung"));
}

}  // namespace
}  // namespace hexlm::test
