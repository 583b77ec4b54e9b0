#include "launcher/step/exit_tracker.h"

#include "test/support.h"

namespace ramify::step {
namespace {

class ExitTrackerTest : public testing::Test {
 protected:
  ExitTracker track(spec::ExitPolicy policy) {
    return {policy,
            {.fail = [this](StepResult result) { failures.push_back(std::move(result)); },
             .print = [this](std::string message) { notices.push_back(std::move(message)); }}};
  }

  static StepResult exit_of(std::uint32_t rank, int status) {
    return {.status = status,
            .message = fmt::format("rank {} gave {}", rank, status),
            .reason = EndReason::exited,
            .rank = Rank{rank}};
  }

  static TimePoint second(int count) { return TimePoint(std::chrono::seconds(count)); }

  std::vector<StepResult> failures;
  std::vector<std::string> notices;
};

TEST_F(ExitTrackerTest, TheFirstFailureEndsTheStepAndTheWorstGivesItsStatus) {
  ExitTracker exits = track({});
  exits.on_exit(exit_of(0, 2), 3, second(0));
  exits.on_exit(exit_of(1, 7), 8, second(0));
  exits.on_exit(exit_of(2, 4), 5, second(0));
  exits.finish();
  ASSERT_EQ(failures.size(), 1U);
  EXPECT_EQ(failures[0].rank, Rank{0});
  EXPECT_EQ(exits.status_for(failures[0]), 7);
  EXPECT_EQ(exits.deadline(), std::nullopt);
}

TEST_F(ExitTrackerTest, ItKnowsItsOwnResultByTheFactsAndNotByTheWords) {
  ExitTracker exits = track({});
  exits.on_exit(exit_of(0, 2), 3, second(0));
  exits.on_exit(exit_of(1, 7), 8, second(0));
  StepResult result = failures.at(0);
  result.message += ". n2 did not confirm that its ranks are gone";
  EXPECT_EQ(exits.status_for(result), 7);
  result.reason = EndReason::aborted;
  EXPECT_EQ(exits.status_for(result), 2);
  EXPECT_EQ(exits.status_for({status::timed_out, failures[0].message, EndReason::timed_out}), 124);
}

TEST_F(ExitTrackerTest, OthersRunOnAfterOneNotice) {
  ExitTracker exits = track({.others_run_on = true});
  exits.on_exit(exit_of(0, 2), 3, second(0));
  ASSERT_EQ(exits.deadline(), second(1));
  exits.tick(second(1));
  exits.on_exit(exit_of(1, 7), 8, second(2));
  EXPECT_THAT(notices, ElementsAre("rank 0 gave 2. The other ranks run on"));
  EXPECT_EQ(exits.deadline(), std::nullopt);
  EXPECT_TRUE(failures.empty());
  exits.finish();
  EXPECT_EQ(failures.at(0).status, 7);
}

TEST_F(ExitTrackerTest, TheWaitRunsFromTheFirstExitEvenIfThatSucceeded) {
  ExitTracker exits = track({.others_run_on = true, .after_first_exit = std::chrono::seconds(5)});
  exits.on_exit(exit_of(0, 0), 1, second(10));
  exits.on_exit(exit_of(1, 2), 3, second(11));
  exits.tick(second(14));
  ASSERT_EQ(exits.deadline(), second(15));
  exits.tick(second(15));
  EXPECT_EQ(failures.at(0).reason, EndReason::wait_expired);
  EXPECT_EQ(exits.status_for(failures[0]), 137);
}

TEST_F(ExitTrackerTest, RanksThatAllSucceedInTimeFailNothing) {
  ExitTracker exits = track({.after_first_exit = std::chrono::seconds(5)});
  exits.on_exit(exit_of(0, 0), 1, second(0));
  exits.finish();
  EXPECT_EQ(exits.deadline(), std::nullopt);
  EXPECT_TRUE(failures.empty());
}

TEST_F(ExitTrackerTest, ExitsThatTheLauncherCausedAreNotReported) {
  ExitTracker exits = track({.others_run_on = true, .after_first_exit = std::chrono::seconds(5)});
  exits.stop();
  exits.on_exit(exit_of(0, 143), 300, second(0));
  EXPECT_EQ(exits.deadline(), std::nullopt);
  exits.finish();
  EXPECT_TRUE(failures.empty());
}

}  // namespace
}  // namespace ramify::step
