#include "launcher/spec/failure.h"

#include <csignal>

#include "base/os/spawn.h"
#include "test/support.h"

namespace ramify::spec {
namespace {

StepResult on_second_host(proto::Failure failure) {
  failure.set_host(1);
  failure.set_rank(3);
  return describe_failure(failure, "n2", "rank 3 on n2");
}

TEST(StepFailure, AKilledRankGivesItsSignal) {
  proto::Failure failure;
  failure.set_wait_status(SIGSEGV);
  const StepResult result = on_second_host(failure);
  EXPECT_EQ(result.reason, EndReason::signaled);
  EXPECT_EQ(result.signal, SIGSEGV);
  EXPECT_EQ(result.rank, Rank{3});
  EXPECT_EQ(result.message, "rank 3 on n2 was killed by SIGSEGV");
}

TEST(StepFailure, AMissingProgramGivesItsErrnoAndADetailWithoutAdvice) {
  proto::Failure failure;
  failure.mutable_not_started()->set_stage(number(os::SpawnFailure::Stage::program));
  failure.mutable_not_started()->set_error(ENOENT);
  failure.mutable_not_started()->set_subject("/a");
  const StepResult result = on_second_host(failure);
  EXPECT_EQ(result.detail, "cannot start '/a': No such file or directory");
  EXPECT_EQ(result.message, "rank 3 on n2: " + result.detail + ". Install it on that host");
  EXPECT_EQ(status_of(result, {}), status::not_found);
  EXPECT_EQ(status_of(result, {.failed_exec_gives_errno = true}), ENOENT);
}

TEST(StepFailure, AHostThatTimedOutBlamesNoRank) {
  proto::Failure failure;
  failure.set_start_timed_out("ssh gave no answer in 2s");
  failure.set_advice("Try ssh");
  const StepResult result = on_second_host(failure);
  EXPECT_EQ(result.reason, EndReason::host_timed_out);
  EXPECT_EQ(result.host, HostId{1});
  EXPECT_EQ(result.rank, std::nullopt);
  EXPECT_EQ(result.message,
            "cannot start an agent on n2: ssh gave no answer in 2s (--start-timeout). Try ssh");
}

TEST(StepFailure, EveryReasonHasANameThatParsesBack) {
  for (int i = 0; i <= number(EndReason::unsatisfiable); ++i) {
    const auto reason = static_cast<EndReason>(i);
    EXPECT_EQ(parse_end_reason(name_of(reason)), reason);
  }
  EXPECT_EQ(name_of(EndReason::host_lost), "host_lost");
  EXPECT_EQ(name_of(EndReason::unsatisfiable), "unsatisfiable");
  EXPECT_EQ(parse_end_reason("from_a_later_release"), std::nullopt);
}

}  // namespace
}  // namespace ramify::spec
