#include "base/text.h"

#include <csignal>

#include "test/support.h"

namespace ramify {
namespace {

TEST(SignalName, FollowsTheKernelsNumbers) {
  EXPECT_EQ(signal_name(SIGHUP), "SIGHUP");
  EXPECT_EQ(signal_name(SIGKILL), "SIGKILL");
  EXPECT_EQ(signal_name(SIGSEGV), "SIGSEGV");
  EXPECT_EQ(signal_name(SIGTSTP), "SIGTSTP");
  EXPECT_EQ(signal_name(SIGXCPU), "SIGXCPU");
  EXPECT_EQ(signal_name(SIGSYS), "SIGSYS");
  EXPECT_EQ(signal_name(0), "signal 0");
  EXPECT_EQ(signal_name(40), "signal 40");
}

}  // namespace
}  // namespace ramify
