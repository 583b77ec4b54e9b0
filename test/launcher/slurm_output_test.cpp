#include <gmock/gmock.h>

#include <chrono>
#include <map>
#include <string>
#include <vector>

#include "base/size.h"
#include "launcher/cmd/datetime.h"
#include "launcher/cmd/slurm/job_fields.h"
#include "launcher/cmd/slurm/node_group.h"
#include "launcher/cmd/slurm/records.h"
#include "launcher/cmd/slurm/time_format.h"

namespace ramify::cmd::slurm {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

sched::Time local_time_at(const char* text) { return parse_datetime(text, {}).value(); }

std::string read_as_time(const std::string& text, Tense tense) {
  const auto time = parse_datetime(text, local_time_at("2030-06-15T12:30"), tense);
  return time ? client::format_time(*time) : "refused";
}

TEST(SlurmTimes, AreReadInEverySpelling) {
  const std::map<std::string, std::string> times{{"122230", "2030-12-22 00:00:00"},
                                                 {"0704", "2030-07-04 00:00:00"},
                                                 {"0704-18:00", "2030-07-04 18:00:00"},
                                                 {"1/2", "2031-01-02 00:00:00"},
                                                 {"01.02.33", "2033-01-02 00:00:00"},
                                                 {"07/04/30-6:05:09pm", "2030-07-04 18:05:09"},
                                                 {"2030-07-04-09:00", "2030-07-04 09:00:00"},
                                                 {"2030-07-04 09:00", "2030-07-04 09:00:00"},
                                                 {"1970-01-02", "1970-01-02 00:00:00"},
                                                 {"12:10 AM", "2030-06-16 00:10:00"},
                                                 {"today", "2030-06-15 00:00:00"},
                                                 {"tomorrowT08:00", "2030-06-16 08:00:00"},
                                                 {"teatime tomorrow", "2030-06-16 16:00:00"},
                                                 {"Noon", "2030-06-16 12:00:00"},
                                                 {"midnight", "2030-06-16 00:00:00"},
                                                 {"elevenses", "2030-06-16 11:00:00"},
                                                 {"fika", "2030-06-15 15:00:00"},
                                                 {"now+90", "2030-06-15 12:31:30"},
                                                 {"now-1day", "2030-06-14 12:30:00"},
                                                 {"now + 2 Weeks", "2030-06-29 12:30:00"}};
  for (const auto& [text, time] : times) EXPECT_EQ(read_as_time(text, Tense::future), time) << text;
  for (const char* text : {"1332", "02/30", "13:00pm", "now+4000000000weeks", "10:00 11:00", "uts"})
    EXPECT_EQ(read_as_time(text, Tense::future), "refused") << text;
  EXPECT_EQ(parse_datetime("uts1900000000", {}), sched::Time(1'900'000'000s));
}

TEST(SlurmTimes, InThePastAreTodayOrInTheLastYear) {
  EXPECT_EQ(read_as_time("18:00", Tense::past), "2030-06-15 18:00:00");
  EXPECT_EQ(read_as_time("midnight", Tense::past), "2030-06-15 00:00:00");
  EXPECT_EQ(read_as_time("0102", Tense::past), "2030-01-02 00:00:00");
  EXPECT_EQ(read_as_time("12/24", Tense::past), "2029-12-24 00:00:00");
}

TEST(SlurmTimes, RelativeFormatShowsLessOfANearDate) {
  const sched::Time now = local_time_at("2030-06-15T12:30");
  const std::map<std::string, std::string> times{
      {"2030-06-15T08:01:02", "08:01:02"},  {"2030-06-14T23:00", "Ystday 23:00"},
      {"2030-06-16T01:00", "Tomorr 01:00"}, {"2030-06-18T01:00", "Tue 01:00"},
      {"2030-06-01T01:00", "1 Jun 01:00"},  {"2031-01-05T01:00", "5 Jan 2031"}};
  for (const auto& [time, text] : times)
    EXPECT_EQ(format_timestamp(local_time_at(time.c_str()), "relative", now), text);
  EXPECT_EQ(format_timestamp(now, "nonsense", now), "2030-06-15T12:30:00");
}

TEST(SlurmSizes, UseALargerUnitOnlyWithoutLoss) {
  const std::map<std::uint64_t, std::string> sizes{
      {0, "0"}, {512, "512M"}, {1500, "1500M"}, {1536, "1.50G"}, {2048, "2G"}, {1U << 20U, "1T"}};
  for (const auto& [megabytes, text] : sizes) EXPECT_EQ(format_memory(megabytes * mebibyte), text);
  const Tres tres{.cpus = 4, .memory = 2048 * mebibyte, .nodes = 2, .gpus = 3};
  EXPECT_EQ(format_tres(tres, TresStyle::job), "cpu=4,mem=2G,node=2,billing=4,gres/gpu=3");
  EXPECT_EQ(format_tres(tres, TresStyle::accounting, 'M'),
            "billing=4,cpu=4,gres/gpu=3,mem=2048M,node=2");
}

std::string squeue_line(const Entry& entry, std::string_view format, sched::Time now = {}) {
  const FieldNames fields = names_of(job_fields());
  return draw_table({fields, parse_format(format, fields).value(), {}, false}, job_fields(),
                    std::vector<JobRow>{{&entry, now}});
}

TEST(SqueueColumns, UsersTextShiftsNone) {
  Entry entry;
  entry.mutable_job()->set_name("a|b\nc\x1b,d");
  EXPECT_EQ(squeue_line(entry, "%j|%t"), "a_b c ,d|PD\n");
  EXPECT_EQ(squeue_line(entry, "%j,%t"), "a|b c _d,PD\n");
  EXPECT_THAT(job_record({&entry}, false).text(true), HasSubstr("JobName=a|b c ,d UserId="));
  entry.mutable_job()->set_name("größe");
  EXPECT_EQ(squeue_line(entry, "[%3j][%.6j]"), "[grö][ größe]\n");
}

TEST(SqueueColumns, SuspendedTimeIsNotUsed) {
  Entry entry;
  proto::Job& job = *entry.mutable_job();
  job.set_state(proto::Job::RUNNING);
  job.set_time_limit_ms(600'000);
  job.set_started(1'000);
  job.set_suspended_ms(20'000);
  job.set_suspended(true);
  job.set_suspend_time(91'000);
  EXPECT_EQ(squeue_line(entry, "%t %T %M %L", sched::Time(1h)), "S SUSPENDED 1:10 8:50\n");
}

TEST(SqueueColumns, OnlyANearFieldIsSuggested) {
  const FieldNames fields = names_of(job_fields());
  EXPECT_THAT(parse_field_list("partiton", fields).error().message, HasSubstr("mean Partition?"));
  EXPECT_EQ(parse_field_list("farm", fields).error().message,
            "there is no field 'farm'. --helpFormat lists them");
}

TEST(NodeStates, AreNamedAndFilteredAsInSlurm) {
  ListedNode node;
  node.set_cores(4);
  node.set_threads(1);
  node.set_free_cores(1);
  node.set_is_drained(true);
  const auto is = [&](const char* text) {
    return NodeStateFilter::parse(text).value().matches(SlurmNodeState(node));
  };
  EXPECT_EQ(SlurmNodeState(node).short_name(), "drng");
  for (const char* text : {"all", "ALLOC", "mix", "drain", "drng", "mixed&drain", "plnd,draining"})
    EXPECT_TRUE(is(text)) << text;
  for (const char* text : {"idle", "drained", "mixed&resv", "power_down", "no_respond"})
    EXPECT_FALSE(is(text)) << text;
  node.set_is_drained(false);
  node.set_is_down(true);
  node.set_is_lost(true);
  EXPECT_EQ(SlurmNodeState(node).name(), "down*");
  EXPECT_THAT(SlurmNodeState(node).parts(), testing::ElementsAre("DOWN", "NOT_RESPONDING"));
  EXPECT_FALSE(NodeStateFilter::parse("busy"));
}

}  // namespace
}  // namespace ramify::cmd::slurm
