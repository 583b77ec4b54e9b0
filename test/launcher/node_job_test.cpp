#include <string>
#include <utility>
#include <vector>

#include "base/size.h"
#include "launcher/node/job_state_machine.h"
#include "test/support.h"

namespace ramify::node {
namespace {

class JobOnNode : public testing::Test {
 protected:
  static constexpr pid_t batch = 10;
  static constexpr pid_t first = 11;
  static constexpr pid_t second = 12;
  static constexpr std::uint64_t limit = 100 * mebibyte;

  JobOnNode() {
    job.on_step_started(batch, {"batch"});
    job.on_step_started(first, {"0"});
  }

  std::function<void(pid_t, const NodeStep&)> record(const char* action) {
    return [this, action](pid_t, const NodeStep& step) {
      actions.push_back(fmt::format("{} {}", action, step.name));
    };
  }
  std::vector<std::string> take_actions() { return std::exchange(actions, {}); }
  void cancel() { job.end(client::make_result(proto::JobResult::JOB_ENDED), now); }
  Clock::duration advance() {
    const TimePoint before = std::exchange(now, job.deadline().value());
    job.on_deadline(now);
    return now - before;
  }
  void kernel_kills_in(pid_t keeper, std::uint64_t reached = limit) {
    job.on_oom_kill(keeper, {reached, reached}, limit, now);
  }

  TimePoint now;
  std::vector<std::string> actions;
  JobStateMachine job{7, 0, "n1", {record("terminate"), record("kill"), record("abandon"), [this] {
                                     actions.emplace_back("kill orphans");
                                   }}};
};

TEST_F(JobOnNode, EndingEscalatesUntilStuckKeepersAreAbandoned) {
  cancel();
  EXPECT_THAT(take_actions(), ElementsAre("terminate batch"));
  const auto delay = advance();
  EXPECT_THAT(take_actions(), ElementsAre("terminate 0"));
  EXPECT_EQ(delay + advance(), std::chrono::seconds(5));
  EXPECT_THAT(take_actions(), ElementsAre("kill batch", "kill 0"));
  advance();
  EXPECT_THAT(take_actions(), ElementsAre("abandon batch", "kill orphans", "abandon 0"));
  EXPECT_FALSE(job.deadline());
  EXPECT_FALSE(job.status().clean());
  job.on_orphans_gone();
  EXPECT_TRUE(job.status().clean());
}

TEST_F(JobOnNode, IsCleanOnlyWhenItHasEndedAndNothingIsLeft) {
  job.on_step_exited(batch, false);
  job.on_step_exited(first, true);
  cancel();
  EXPECT_FALSE(job.status().clean());
  EXPECT_TRUE(job.take_change());
  job.on_orphans_gone();
  EXPECT_TRUE(job.status().clean());
  EXPECT_TRUE(job.take_change());
  EXPECT_FALSE(job.take_change());
  EXPECT_FALSE(job.deadline());
}

TEST_F(JobOnNode, AJobWithoutStepsStaysUntilItIsEnded) {
  job.take_change();
  job.on_step_exited(batch, false);
  job.on_step_exited(first, false);
  EXPECT_FALSE(job.take_change());
  EXPECT_FALSE(job.status().clean());
  cancel();
  EXPECT_TRUE(job.status().clean());
}

TEST_F(JobOnNode, TheTimeLimitCanBeLiftedAndTheFirstResultDecides) {
  job.set_time_left(Duration(100), now);
  job.set_time_left(Duration::zero(), now);
  EXPECT_FALSE(job.deadline());
  job.set_time_left(Duration(100), now);
  EXPECT_GT(advance(), Duration(100));
  const auto deadline = job.deadline();
  cancel();
  job.set_time_left(Duration::zero(), now);
  EXPECT_EQ(job.status().result().kind(), proto::JobResult::TIMEOUT);
  EXPECT_EQ(job.deadline(), deadline);
  EXPECT_THAT(take_actions(), ElementsAre("terminate batch"));
}

TEST_F(JobOnNode, AStepThatRunsOutOfMemoryAloneDoesNotEndTheJobOrTheNextStep) {
  kernel_kills_in(first);
  job.on_step_started(second, {"1"});
  kernel_kills_in(first);  // The kernel's count stays until the keeper exits.
  kernel_kills_in(second);
  EXPECT_FALSE(job.status().has_result());
}

TEST_F(JobOnNode, StepsThatRunOutOfMemoryTogetherEndTheJob) {
  job.on_step_started(second, {"1"});
  kernel_kills_in(second);
  EXPECT_EQ(job.status().result().kind(), proto::JobResult::OUT_OF_MEMORY);
  EXPECT_THAT(client::describe("7", job.status().result()), HasSubstr("in step 7.1: "));
}

TEST_F(JobOnNode, AStepsOwnLimitOrAFullHostDoesNotEndTheJob) {
  job.on_step_started(second, {"1"});
  kernel_kills_in(first, limit / 2);
  kernel_kills_in(batch, 0);
  EXPECT_FALSE(job.status().has_result());
}

TEST_F(JobOnNode, AKillInTheScriptEndsTheJob) {
  kernel_kills_in(batch);
  EXPECT_THAT(client::describe("7", job.status().result()), HasSubstr("in step 7.batch: "));
}

}  // namespace
}  // namespace ramify::node
