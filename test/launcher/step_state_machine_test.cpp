#include <csignal>

#include "base/text.h"
#include "launcher/step/state_machine.h"
#include "test/support.h"

namespace ramify {
namespace {

using namespace std::chrono_literals;

class StepStateMachineTest : public testing::Test {
 protected:
  std::vector<std::string> actions() { return std::exchange(taken, {}); }

  void wait(Duration time) {
    const TimePoint until = now + time;
    while (machine.deadline() && *machine.deadline() <= until)
      machine.tick(now = *machine.deadline());
    now = until;
  }

  void finish() {
    machine.on_ranks_ended(now);
    machine.on_hosts_clean();
    machine.on_errors_ended();
    machine.on_output_written(now);
  }

  TimePoint now{};
  bool reader_is_behind = false;
  std::vector<std::string> taken;
  step::StepStateMachine machine{
      {.timeout = 1h, .grace = 5s},
      now,
      {.signal_ranks = [this](int signal) { taken.push_back(signal_name(signal)); },
       .diagnose_timeout = [this] { taken.emplace_back("status query"); },
       .report_result = [this](const StepResult& result) { taken.push_back(result.message); },
       .print = [this](std::string message) { taken.push_back(std::move(message)); },
       .finish = [this](int status) { taken.push_back(fmt::format("exit {}", status)); },
       .hosts_before = [](overlay::SubtreeState) { return "n[2-3]"; },
       .reader_is_behind = [this] { return reader_is_behind; }}};
};

TEST_F(StepStateMachineTest, SuccessIsSilent) {
  finish();
  EXPECT_THAT(actions(), ElementsAre("exit 0"));
  EXPECT_EQ(machine.deadline(), std::nullopt);
}

TEST_F(StepStateMachineTest, TheFirstFailureDecidesAndIsSaidLast) {
  machine.fail({7, "first"}, now);
  machine.fail({143, "killed by us"}, now);
  machine.on_ranks_ended(now);
  EXPECT_THAT(actions(), ElementsAre("SIGTERM"));
  finish();
  EXPECT_THAT(actions(), ElementsAre("first", "exit 7"));
}

StepResult loss_of(std::uint32_t host, std::string message) {
  return {.status = 125,
          .message = std::move(message),
          .reason = EndReason::host_lost,
          .host = HostId{host}};
}

TEST_F(StepStateMachineTest, AHostLostDuringTheEndIsNamedToo) {
  machine.fail(loss_of(1, "lost n1"), now);
  machine.explain_loss(loss_of(2, "lost n2"));
  machine.explain_loss(loss_of(1, "lost n1, and why"));
  finish();
  EXPECT_THAT(actions(), ElementsAre("SIGTERM", "lost n2", "lost n1, and why", "exit 125"));
}

TEST_F(StepStateMachineTest, AThousandLostHostsAreCounted) {
  machine.fail({7, "first"}, now);
  for (std::uint32_t host = 0; host < 1000; ++host) machine.explain_loss(loss_of(host, "lost"));
  EXPECT_EQ(actions().size(), 11);
  finish();
  EXPECT_THAT(actions(), ElementsAre("first", "lost the agents on 990 more hosts too", "exit 7"));
}

TEST_F(StepStateMachineTest, StubbornRanksAreKilledAfterTheGrace) {
  machine.interrupt(SIGINT, now);
  wait(4999ms);
  EXPECT_THAT(actions(), ElementsAre("SIGINT"));
  wait(1ms);
  finish();
  EXPECT_THAT(actions(), ElementsAre("SIGKILL", "the step was ended by SIGINT", "exit 130"));
}

TEST_F(StepStateMachineTest, OnlyCtrlCSkipsTheGrace) {
  machine.interrupt(SIGTERM, now);
  machine.interrupt(SIGTERM, now);
  EXPECT_THAT(actions(), ElementsAre("SIGTERM"));
  machine.interrupt(SIGINT, now);
  finish();
  EXPECT_THAT(actions(), ElementsAre("SIGKILL", HasSubstr("SIGTERM"), "exit 143"));
}

TEST_F(StepStateMachineTest, ATimeoutReturnsEvenIfNoHostAnswers) {
  wait(2h);
  EXPECT_THAT(actions(), ElementsAre("status query", "SIGTERM", "SIGKILL",
                                     testing::AllOf(HasSubstr("timed out after 1h"),
                                                    HasSubstr("n[2-3] did not confirm")),
                                     "exit 124"));
}

TEST_F(StepStateMachineTest, ATimeoutAsksWhoIsMissingBeforeItSignals) {
  wait(1h);
  EXPECT_THAT(actions(), ElementsAre("status query"));
  machine.explain_timeout("rank 2 was late", now);
  finish();
  EXPECT_THAT(actions(),
              ElementsAre("SIGTERM", "the step timed out after 1h; rank 2 was late", "exit 124"));
}

TEST_F(StepStateMachineTest, LeftoversAreKilledLastAndChangeNoStatus) {
  machine.on_ranks_ended(now);
  machine.on_errors_ended();
  EXPECT_THAT(actions(), IsEmpty());
  machine.on_output_written(now);
  EXPECT_THAT(actions(), ElementsAre("SIGKILL"));
  machine.on_hosts_clean();
  EXPECT_THAT(actions(), ElementsAre("exit 0"));
}

TEST_F(StepStateMachineTest, ABlemishIsNoSuccess) {
  machine.mark_failed();
  finish();
  EXPECT_THAT(actions(), ElementsAre("exit 125"));
}

TEST_F(StepStateMachineTest, AFailureReturnsEvenIfNoHostAnswers) {
  machine.fail({7, "first"}, now);
  wait(1min);
  EXPECT_EQ(actions().back(), "exit 7");
}

TEST_F(StepStateMachineTest, ASlowReaderIsWaitedForUntilTheUserIsNot) {
  reader_is_behind = true;
  machine.on_ranks_ended(now);
  machine.on_errors_ended();
  wait(59min);
  EXPECT_THAT(actions(), IsEmpty());
  wait(1min);
  EXPECT_THAT(actions(),
              ElementsAre(HasSubstr("output was still unread"), HasSubstr("is lost"), "exit 124"));
}

TEST_F(StepStateMachineTest, OutputLostAfterTheRanksEndedIsStillAFailure) {
  machine.on_ranks_ended(now);
  machine.on_errors_ended();
  machine.fail(write_failure("standard output", ENOSPC), now);
  machine.on_hosts_clean();
  machine.on_output_written(now);
  EXPECT_THAT(actions(), ElementsAre(HasSubstr("No space left"), "exit 125"));
}

}  // namespace
}  // namespace ramify
