#include "launcher/node/daemon_watchdog.h"

#include <gtest/gtest.h>

#include <chrono>

namespace ramify::node {
namespace {

using namespace std::chrono_literals;

TEST(DaemonWatchdog, KillsTheScriptOnceTheDaemonHasBeenStoppedWithoutABreak) {
  DaemonWatchdog watchdog(10s);
  EXPECT_FALSE(watchdog.on_state('T', TimePoint(100s)));
  EXPECT_FALSE(watchdog.on_state('S', TimePoint(109s)));
  EXPECT_FALSE(watchdog.on_state('T', TimePoint(110s)));
  EXPECT_FALSE(watchdog.on_state('t', TimePoint(119s)));
  EXPECT_TRUE(watchdog.on_state('T', TimePoint(120s)));
}

TEST(DaemonWatchdog, SparesAJobThatNeverRunsAgain) {
  DaemonWatchdog watchdog(0s);
  EXPECT_FALSE(watchdog.on_state('T', TimePoint(1s)));
  EXPECT_FALSE(watchdog.on_state('T', TimePoint(24h)));
}

}  // namespace
}  // namespace ramify::node
