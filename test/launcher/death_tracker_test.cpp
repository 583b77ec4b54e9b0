#include "launcher/step/death_tracker.h"

#include <csignal>

#include "test/layouts.h"
#include "test/support.h"

namespace ramify::step {
namespace {

class DeathTrackerTest : public testing::Test {
 protected:
  DeathTracker track(bool counts_all = false) {
    return {worlds,
            counts_all,
            {.announce = [this](const auto& command) { commands.push_back(command.deaths()); },
             .print = [this](const std::string& text, EndReason) { messages.push_back(text); }}};
  }

  static StepResult exit_of(std::uint32_t rank, int status, int signal = 0) {
    return {.status = status,
            .message = fmt::format("rank {} gave {}", rank, status),
            .reason = signal != 0 ? EndReason::signaled : EndReason::exited,
            .host = HostId{rank / 2},
            .rank = Rank{rank},
            .signal = signal,
            .detail = fmt::format("gave {}", status)};
  }

  static StepResult loss_of(std::uint32_t host) {
    return {status::own_failure, "lost", EndReason::host_lost, HostId{host}};
  }

  static void settle(DeathTracker& deaths) {
    while (const auto due = deaths.deadline()) deaths.tick(*due);
  }

  Worlds worlds{{.layout = block_layout({2, 2, 2}), .host_names = {"n1", "n2", "n3"}}};
  std::vector<proto::AgentCommand::Deaths> commands;
  std::vector<std::string> messages;
};

TEST_F(DeathTrackerTest, DeathsAtOneTimeShareACommandAndThoseAlikeAMessage) {
  DeathTracker deaths = track();
  for (const std::uint32_t rank : {1, 2, 1, 3}) deaths.on_death(exit_of(rank, 137, SIGKILL), {});
  deaths.on_death(exit_of(5, 2), {});
  settle(deaths);
  ASSERT_EQ(commands.size(), 1U);
  EXPECT_EQ(load_ranges<Rank>(commands[0].worlds(0).ranks()).to_string(), "1-3,5");
  EXPECT_THAT(messages, ElementsAre("each of ranks 1-3 on n[1-2] gave 137. The other ranks run on",
                                    "rank 5 gave 2. The other ranks run on"));
}

TEST_F(DeathTrackerTest, OnlyAStatusThatARankHasChosenFailsTheStep) {
  DeathTracker deaths = track();
  deaths.on_death(exit_of(0, 139, SIGSEGV), {});
  deaths.on_death(exit_of(1, 137), {});
  deaths.on_host_lost(loss_of(1), true, {});
  EXPECT_EQ(deaths.failure().has_value(), false);
  deaths.on_death(exit_of(4, 3), {});
  EXPECT_EQ(deaths.failure().value_or(StepResult()).status, 3);
}

TEST_F(DeathTrackerTest, WithoutASurvivorTheFirstDeathGivesTheStatus) {
  DeathTracker deaths = track();
  deaths.on_death(exit_of(0, 139, SIGSEGV), {});
  for (const std::uint32_t host : {0, 1, 2}) deaths.on_host_lost(loss_of(host), true, {});
  EXPECT_EQ(deaths.failure().value_or(StepResult()).status, 139);
}

TEST_F(DeathTrackerTest, BySlurmsRuleASignalOutranksAnyCode) {
  DeathTracker deaths = track(true);
  deaths.on_death(exit_of(0, 200), {});
  deaths.on_death(exit_of(1, 137, SIGKILL), {});
  EXPECT_EQ(deaths.failure().value_or(StepResult()).status, 137);
}

TEST_F(DeathTrackerTest, AHostIsExcusedOnceNoMemberOfTheFenceLivesThere) {
  DeathTracker deaths = track();
  deaths.on_death(exit_of(0, 1), {});
  deaths.on_host_lost(loss_of(2), /*had_ranks=*/false, {});
  EXPECT_EQ(deaths.dead_ranks().to_string(), "0");
  const HostSet hosts({0, 3});
  EXPECT_EQ(deaths.excused_from({"", hosts, RankSet({0, 6})}).to_string(), "2");
  EXPECT_EQ(deaths.excused_from({"", hosts, RankSet({0, 6}) - RankSet({1, 2})}).to_string(), "0,2");
  EXPECT_EQ(deaths.excused_from({"", hosts, {}}).to_string(), "2");
}

}  // namespace
}  // namespace ramify::step
