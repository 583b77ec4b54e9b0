#include "launcher/cmd/ramify/usage_summary.h"

#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;

class UsageSummaryTest : public testing::Test {
 protected:
  using Summary = cmd::native::UsageSummary;
  static constexpr std::uint64_t gibibyte = 1U << 30U;
  static constexpr Time since{100h};

  // A run on 8 CPUs and 16 GiB, with a limit of a day, of which `busy` CPUs worked.
  void add(std::uint32_t id, const char* name, Time start, Duration length, double busy,
           std::uint64_t peak, JobResult::Reason reason = JobResult::SUCCEEDED) {
    proto::Listing::Entry entry;
    proto::Job& job = *entry.mutable_job();
    job.set_id(id);
    job.set_name(name);
    job.set_started(store_time(start));
    job.set_ended(store_time(start + length));
    job.mutable_request()->set_time_limit_ms(Duration(24h).count());
    *job.mutable_result() = make_result(reason);
    NodeAllocation& node = *job.add_nodes();
    node.set_ranks(8);
    store_ranges(RangeSet<Cpu>({0, 8}), *node.mutable_resources()->mutable_cpus());
    node.mutable_resources()->set_memory(16 * gibibyte);
    node.mutable_usage()->set_memory(peak);
    node.mutable_usage()->set_user_us(
        static_cast<std::uint64_t>(busy * static_cast<double>(length.count()) * 1000));
    summary_.add(entry);
  }

  Summary summary_{Summary::Grouping::name, since, since + 24h, since + 48h};
};

TEST_F(UsageSummaryTest, CutsRunsToThePeriodAndCountsAJobOnce) {
  add(1, "a", since - 1h, 2h, 4, gibibyte, JobResult::REQUEUED);
  add(1, "a", since + 23h, 4h, 8, 2 * gibibyte);
  add(2, "a", since - 3h, 2h, 8, 9 * gibibyte);
  const Summary::Sums& sums = summary_.groups().at("a");
  EXPECT_EQ(std::pair(sums.jobs, sums.runs), std::pair(1UL, 2UL));
  EXPECT_DOUBLE_EQ(sums.cpu_time_given, 16 * 3600);
  EXPECT_DOUBLE_EQ(sums.cpu_time_used, 12 * 3600);
  EXPECT_EQ(sums.peak_memory, 2 * gibibyte);
}

TEST_F(UsageSummaryTest, AdvisesOnlyWhatEveryRunOfThatSizeCouldHaveDoneWith) {
  add(1, "wasteful", since, 1h, 1, gibibyte);
  add(2, "wasteful", since, 2h, 2, 2 * gibibyte);
  add(3, "fitting", since, 12h, 7, 10 * gibibyte);
  add(4, "crashed", since, 1min, 0, 1, JobResult::SCRIPT_FAILED);
  add(5, "varied", since, 1h, 8, gibibyte);
  add(6, "varied", since, 24h, 1, gibibyte, JobResult::MEMORY_LIMIT);
  EXPECT_THAT(cmd::native::draw_usage(summary_, "name"),
              testing::EndsWith("JOB  NAME      RUNS  HAD     USED AT MOST  ASK FOR\n"
                                "2    wasteful  2     1d      2h            --time 03:00:00\n"
                                "2    wasteful  2     16 GiB  2 GiB         --mem 2560M\n"
                                "2    wasteful  2     8 CPUs  2 CPUs        2 CPUs\n"));
}

}  // namespace
}  // namespace ramify::controller
