#include <csignal>

#include "launcher/agent/keeper.h"
#include "launcher/agent/usage_monitor.h"
#include "test/support.h"

namespace ramify::agent {
namespace {

using TeardownAction = TeardownState::Action;

TEST(TeardownState, WaitsUntilAllRanksHaveStartedAndExited) {
  TeardownState state;
  EXPECT_FALSE(state.needs_poll(false));
  state.on_all_started();
  EXPECT_FALSE(state.needs_poll(true));
  EXPECT_TRUE(state.needs_poll(false));
  EXPECT_TRUE(state.on_poll(true).reports_ranks_ended);
  state.on_end(SIGKILL);
  EXPECT_FALSE(state.needs_poll(false));
}

TEST(TeardownState, WhatRanksLeaveBehindWaitsForTheLaunchersCommand) {
  TeardownState state;
  state.on_all_started();
  const auto first = state.on_poll(false);
  EXPECT_TRUE(first.reports_ranks_ended);
  EXPECT_EQ(first.action, TeardownAction::none);
  state.on_end(SIGKILL);
  EXPECT_EQ(state.on_poll(false).action, TeardownAction::kill);
  const auto last = state.on_poll(true);
  EXPECT_FALSE(last.reports_ranks_ended);
  EXPECT_EQ(last.action, TeardownAction::none);
}

TEST(TeardownState, AWrapperThatDiesBeforeTheCommandDoesNotCutTheGraceShort) {
  TeardownState state;
  state.on_all_started();
  state.expect_end();
  EXPECT_FALSE(state.on_poll(false).reports_ranks_ended);
  state.on_end(SIGTERM);
  const auto during_grace = state.on_poll(false);
  EXPECT_FALSE(during_grace.reports_ranks_ended);
  EXPECT_EQ(during_grace.action, TeardownAction::wait);
  EXPECT_TRUE(state.on_poll(true).reports_ranks_ended);
}

TEST(TeardownState, AnotherSignalIsFollowedBySigtermOnceAndOnlyKillingPollsRunningRanks) {
  TeardownState state;
  state.on_end(SIGINT);
  EXPECT_FALSE(state.needs_poll(true));
  EXPECT_EQ(state.on_poll(false).action, TeardownAction::terminate_those_ignoring_signal);
  EXPECT_EQ(state.on_poll(false).action, TeardownAction::wait);
  state.on_end(SIGKILL);
  EXPECT_TRUE(state.needs_poll(true));
}

TEST(AgentWatchdog, KillsOnlyAnAgentThatLeavesSigtermUnanswered) {
  constexpr auto ticks = AgentWatchdog::ack_timeout / AgentWatchdog::tick_interval;
  AgentWatchdog watchdog;
  for (const bool answers : {true, false}) {
    EXPECT_FALSE(watchdog.needs_ticks());
    for (int tick = 1; tick < ticks; ++tick) {
      watchdog.on_sigterm();  // A repeated one does not restart the count.
      EXPECT_FALSE(watchdog.tick());
    }
    if (answers) watchdog.on_ack();
    EXPECT_EQ(watchdog.tick(), !answers);
  }
}

TEST(OomAttribution, NamesThoseThatHoldTheMemoryNow) {
  OomAttribution attribution;
  attribution.add_sample({{Rank{0}, 90}, {Rank{1}, 5}, {Rank{2}, 1}}, false);
  attribution.add_sample({{Rank{0}, 1}, {Rank{1}, 60}, {Rank{2}, 50}}, false);
  EXPECT_EQ(attribution.largest_now(), Rank{1});
  // The kernel has killed rank 1's child, which the latest sample therefore lacks.
  const OomAttribution::Sample after{{Rank{0}, 1}, {Rank{1}, 2}, {Rank{2}, 50}};
  EXPECT_EQ(attribution.add_sample(after, true), std::nullopt);
  EXPECT_EQ(attribution.add_sample(after, true), Rank{1});
  EXPECT_EQ(attribution.add_sample(after, true), Rank{1});
  attribution.rank_exited(Rank{1});
  EXPECT_EQ(attribution.add_sample(after, true), Rank{2});
}

TEST(OomAttribution, ARankThatMerelyLostItsPeerIsNotNamed) {
  OomAttribution attribution;
  EXPECT_EQ(attribution.blame_for_exit(Rank{0}, false, 5), Rank{0});
  attribution.add_sample({{Rank{0}, 5}, {Rank{1}, 60}}, false);
  EXPECT_EQ(attribution.blame_for_exit(Rank{0}, false, 5), Rank{1});
  EXPECT_EQ(attribution.blame_for_exit(Rank{0}, true, 5), Rank{0});
  EXPECT_EQ(attribution.blame_for_exit(Rank{0}, false, 70), Rank{0});
}

}  // namespace
}  // namespace ramify::agent
