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

TEST(Text, ControlsOfAnyEncodingAreMadeHarmless) {
  EXPECT_EQ(printable("a\x1b|\u009b|\x9b|\xe2\x80\xae|ě日"), "a | | | |ě日");
  EXPECT_EQ(quote("\u009b2J"), "'\\xc2\\x9b2J'");
}

TEST(Text, OnlyNearNamesAreSuggested) {
  const std::vector<std::string_view> names{"errfile", "wait", "QOS", "main"};
  for (const char* far : {"profile", "farm", "Group"}) EXPECT_FALSE(suggest_spelling(far, names));
  EXPECT_EQ(suggest_spelling("MIAN", names), "main");
}

}  // namespace
}  // namespace ramify
