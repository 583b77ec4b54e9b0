#include "launcher/node/job_accounting.h"

#include <gtest/gtest.h>

#include <string>

#include "base/size.h"
#include "launcher/agent/shared_usage.h"
#include "launcher/agent/task_usage.h"

namespace ramify::node {
namespace {

using namespace std::chrono_literals;

TEST(TaskUsage, AProcessThatExitsIsNotCountedAgainFromItsSample) {
  agent::TaskUsage usage;
  usage.on_sample(Rank{4}, {300, 30}, 0);
  usage.on_exit(Rank{4}, {200, 20}, 0);
  EXPECT_EQ(usage.total().user_us(), 300);
  usage.drop_samples();
  EXPECT_EQ(usage.total().user_us(), 200);
  EXPECT_EQ(usage.total().system_us(), 20);
}

TEST(TaskUsage, APeakThatMayBeTheAgentsCountsOnlyIfNothingBetterIsKnown) {
  agent::TaskUsage usage;
  for (const Rank rank : {Rank{4}, Rank{5}, Rank{6}}) usage.on_start(rank, 10);
  usage.on_sample(Rank{4}, {}, 2);
  usage.on_exit(Rank{4}, {}, 9);
  usage.on_exit(Rank{5}, {}, 9);
  usage.on_sample(Rank{6}, {}, 20);
  usage.on_exit(Rank{6}, {}, 50);
  const proto::Usage total = usage.total();
  EXPECT_EQ(total.memory(), 2 + 9 + 50);
  EXPECT_EQ(total.tasks(), 3);
  EXPECT_EQ(total.min_memory().task(), 4);
  EXPECT_EQ(total.max_memory().task(), 6);
  EXPECT_EQ(usage.measured_peak(Rank{5}), 0);
}

TEST(SharedUsage, TheReaderGetsTheLatestSample) {
  const Fd file = agent::SharedUsage::make_file();
  agent::SharedUsage writer(file);
  const agent::SharedUsage reader(file);
  EXPECT_FALSE(reader.read());
  for (const std::uint64_t bytes : {1'000'000'000'000UL, 2UL, 3UL}) {
    proto::UsageSample sample;
    sample.set_resident_bytes(bytes);
    writer.write(sample);
    EXPECT_EQ(reader.read().value().resident_bytes(), bytes);
  }
}

class JobAccountingTest : public testing::Test {
 protected:
  JobAccountingTest() { accounting.on_job_started(now, 0ms); }

  void start(pid_t keeper, const std::string& step) {
    accounting.on_step_started(keeper, {step}, now);
    now += 1s;
  }
  // The step has one task, and an agent of 5 MiB that has used 1 s.
  void sample(pid_t keeper, std::uint64_t user_us, std::uint64_t bytes) {
    agent::TaskUsage usage;
    usage.on_sample(Rank{0}, {user_us, 0}, bytes);
    proto::UsageSample taken;
    *taken.mutable_usage() = usage.total();
    taken.set_taken_ms(now.time_since_epoch() / 1ms);
    taken.set_resident_bytes(bytes);
    taken.mutable_own()->set_user_us(1'000'000);
    taken.mutable_own()->set_memory(5 * mebibyte);
    accounting.on_sample(keeper, taken);
    accounting.on_all_sampled();
  }
  void end(pid_t keeper) { accounting.on_step_ended(keeper, JobAccounting::KeeperUsage{}); }
  proto::NodeJobStatus report(bool is_clean = false) {
    proto::NodeJobStatus status;
    status.set_clean(is_clean);
    return accounting.report(status, now);
  }

  TimePoint now{1h};
  JobAccounting accounting;
};

TEST_F(JobAccountingTest, AReportDoesNotGrowWithTheStepsThatWereSaved) {
  for (pid_t keeper = 0; keeper < 1000; ++keeper) {
    start(keeper, std::to_string(keeper));
    sample(keeper, 7, 100);
    end(keeper);
    ASSERT_EQ(report().ended_steps_size(), 1);
    const proto::NodeJobStatus again = report();
    ASSERT_EQ(again.ended_steps(0).step(), keeper);
    proto::NodeCommand::SavedReports saved;
    saved.add_serials(again.ended_steps(0).serial());
    accounting.on_saved(saved);
  }
  const proto::NodeJobStatus last = report(true);
  EXPECT_EQ(last.ended_steps_size(), 0);
  EXPECT_EQ(last.usage().user_us(), 7000);
  EXPECT_EQ(last.usage().memory(), 100);
  EXPECT_FALSE(last.usage().is_partial());
}

TEST_F(JobAccountingTest, NorDoesItIfNothingCanBeSaved) {
  for (pid_t keeper = 0; keeper < 5000; ++keeper) {
    start(keeper, "0");
    sample(keeper, 1, 1);
    end(keeper);
  }
  EXPECT_EQ(report().ended_steps_size(), JobAccounting::max_unsaved);
  EXPECT_EQ(report().usage().user_us(), 5000);
}

TEST_F(JobAccountingTest, TheKeeperKnowsWhatAKilledAgentCouldNotWrite) {
  start(1, "0");
  sample(1, 2'000'000, mebibyte);
  accounting.on_step_ended(1, {{{9'000'000, 0}, 300 * mebibyte}});
  const proto::Usage usage = report().ended_steps(0).usage();
  EXPECT_EQ(usage.user_us(), 8'000'000);
  EXPECT_EQ(usage.min_cpu_us().amount(), 8'000'000);
  EXPECT_EQ(usage.max_memory().amount(), 300 * mebibyte);

  start(2, "1");
  sample(2, 0, mebibyte);
  accounting.on_step_ended(2, {{{}, 6 * mebibyte}});
  EXPECT_EQ(report().ended_steps(1).usage().memory(), mebibyte);
}

TEST_F(JobAccountingTest, AKilledKeeperLeavesItsLastSample) {
  start(1, "batch");
  sample(1, 5, 100);
  accounting.on_step_ended(1, std::nullopt);
  EXPECT_EQ(report(true).batch_usage().memory(), 100);
  EXPECT_TRUE(report(true).usage().is_partial());
}

TEST_F(JobAccountingTest, OnlyMemoryThatWasHeldAtOnceAddsUp) {
  start(1, "batch");
  sample(1, 0, 300);
  now += 1s;
  start(2, "0");
  sample(2, 0, 200);
  EXPECT_EQ(report().usage().memory(), 300);
  sample(1, 0, 300);
  EXPECT_EQ(report().usage().memory(), 500);
}

TEST_F(JobAccountingTest, OnlyALargeChangeIsReportedAtOnce) {
  start(1, "0");
  EXPECT_FALSE(accounting.is_report_due(now));
  sample(1, 100'000'000, 1000);
  EXPECT_TRUE(accounting.is_report_due(now));
  EXPECT_EQ(report().running_steps_size(), 1);
  EXPECT_FALSE(accounting.is_report_due(now + 1h));
  sample(1, 102'000'000, 1010);
  EXPECT_FALSE(accounting.is_report_due(now + 29s));
  EXPECT_TRUE(accounting.is_report_due(now + 30s));
  sample(1, 102'000'000, 2000);
  EXPECT_FALSE(accounting.is_report_due(now));
  EXPECT_TRUE(accounting.is_report_due(now + JobAccounting::poll_interval));
}

TEST_F(JobAccountingTest, EndsAreCountedFromTheStartInTheJobsRecord) {
  accounting.on_job_started(now, 20s);
  proto::Completion completion;
  completion.set_step_token("token");
  completion.set_age_ms(2000);
  now += 10s;
  accounting.on_completion(completion, false, now);
  EXPECT_EQ(report(true).ended_steps(0).ended_after_ms(), 28'000);
  now += 1h;
  EXPECT_EQ(report(true).clean_after_ms(), 30'000);
}

}  // namespace
}  // namespace ramify::node
