#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/size.h"
#include "launcher/agent/task_usage.h"
#include "launcher/client/job_usage.h"
#include "launcher/cmd/slurm/sacct_fields.h"
#include "launcher/cmd/slurm/sacct_json.h"
#include "launcher/cmd/slurm/seff_report.h"

// The forms are those of Slurm 24.11 with slurmdbd.
namespace ramify::cmd::slurm {
namespace {

using namespace std::chrono_literals;
using testing::EndsWith;
using testing::HasSubstr;

// The job ran for 4 s on one CPU and 500 MiB of each of two nodes, with one step on both.
class UsageFields : public testing::Test {
 protected:
  UsageFields() {
    job.set_id(1);
    job.set_is_batch(true);
    job.set_state(proto::Job::ENDED);
    job.set_started(1000);
    job.set_ended(5000);
    proto::JobStep& step = *entry.add_ended_steps();
    step.set_started(1000);
    step.set_ended(5000);
    for (const char* name : {"n1", "n2"}) {
      proto::NodeAllocation& node = *job.add_nodes();
      node.set_name(name);
      node.set_ranks(1);
      node.mutable_resources()->add_cpus(0);
      node.mutable_resources()->add_cpus(1);
      node.mutable_resources()->set_memory(500 * mebibyte);
      *step.add_nodes() = node;
    }
  }

  void measure(int node, cgroup::CpuTime time, std::uint64_t kibibytes) {
    agent::TaskUsage usage;
    usage.on_exit(Rank(node), time, kibibytes * kibibyte);
    proto::StepReport report;
    report.set_node(job.nodes(node).name());
    *report.mutable_usage() = usage.total();
    client::add_reports(entry, std::vector{report, report});
    *job.mutable_nodes(node)->mutable_usage() = usage.total();
    job.mutable_nodes(node)->mutable_usage()->clear_tasks();
  }
  void measure_both() {
    measure(0, {1'200'000, 100'000}, 110'964);
    measure(1, {2'000'000, 700'500}, 162'156);
  }

  // The lines of the job and of its step 0.
  std::string sacct(std::string_view fields, std::optional<char> unit = {}) const {
    const AccountedJob accounted = account_for(entry, now);
    const std::vector<SacctLine> lines{{accounted, accounted.record, unit},
                                       {accounted, accounted.steps.back(), unit}};
    return draw_table(choose_fields(fields, sacct_fields()).value(), lines,
                      {.has_heading = false, .delimiter = "|"});
  }
  std::string seff() const { return seff_report_of(account_for(entry, now), now); }

  const sched::Time now = client::load_time(9000);
  Entry entry;
  proto::Job& job = *entry.mutable_job();
};

TEST_F(UsageFields, HaveSlurmsMeanings) {
  measure_both();
  EXPECT_EQ(sacct("MaxRSS,MaxRSSNode,MaxRSSTask,AveRSS,AveCPU,MinCPU,MinCPUNode,MinCPUTask"),
            "|||||||\n162156K|n2|1|136560K|00:00:02|00:00:01|n1|0\n");
  EXPECT_EQ(sacct("TotalCPU,UserCPU,SystemCPU,CPUTime"),
            "00:04.000|00:03.200|00:00.800|00:00:08\n00:04.000|00:03.200|00:00.800|00:00:08\n");
  EXPECT_EQ(sacct("TRESUsageInTot,TRESUsageInMinNode,TRESUsageInMaxTask"),
            "||\ncpu=00:00:04,mem=273120K|cpu=n1,mem=n1|cpu=1,mem=1\n");
  EXPECT_EQ(sacct("MaxRSS,TRESUsageInAve", 'M'), "|\n158.36M|cpu=00:00:02,mem=133.36M\n");
}

TEST_F(UsageFields, InJson) {
  measure_both();
  const Json json = accounting_json_of(account_for(entry, now));
  EXPECT_EQ(json["time"]["total"].dump(), Json({{"seconds", 4}, {"microseconds", 500}}).dump());
  const Json& used = json["steps"][1]["tres"]["requested"];
  EXPECT_EQ(used["max"][1]["count"], 166'047'744);
  EXPECT_EQ(used["max"][1]["node"], "n2");
  EXPECT_EQ(used["total"][0]["count"], 4000);
}

TEST_F(UsageFields, WhatIsNotKnownIsNotShown) {
  EXPECT_EQ(sacct("TotalCPU,MaxRSS,AveCPU,TRESUsageInTot"), "00:00:00|||\n|||\n");
  EXPECT_THAT(seff(),
              EndsWith("Efficiency not available: no node has reported what the job used.\n"));
  job.mutable_nodes(1)->mutable_usage();  // It was idle, and the other was lost.
  EXPECT_FALSE(client::usage_of(job).cpu_time);
  measure(1, {1000, 0}, 1024);
  EXPECT_EQ(sacct("TotalCPU,AveRSS"), "00:00.001|\n00:00.001|1M\n");
  EXPECT_THAT(seff(), HasSubstr("WARNING: A node's last report is missing"));
}

TEST_F(UsageFields, SeffSumsTheNodes) {
  measure_both();
  EXPECT_THAT(seff(), EndsWith("Nodes: 2\nCores per node: 1\n"
                               "CPU Utilized: 00:00:04\n"
                               "CPU Efficiency: 50.01% of 00:00:08 core-walltime\n"
                               "Job Wall-clock time: 00:00:04\n"
                               "Memory Utilized: 266.72 MB\n"
                               "Memory Efficiency: 26.67% of 1000.00 MB (500.00 MB/node)\n"));
}

TEST_F(UsageFields, SeffSumsAnArray) {
  measure_both();
  job.mutable_task()->set_first_job(1);
  std::vector<AccountedJob> tasks{account_for(entry, now)};
  EXPECT_EQ(seff_summary_of(tasks, now), "");
  job.mutable_task()->set_index(7);
  measure(1, {0, 0}, 401'036);
  tasks.push_back(account_for(entry, now));
  EXPECT_EQ(seff_summary_of(tasks, now),
            "\nThe array's 2 tasks that have ended used 33.13% of 00:00:16 core-walltime.\n"
            "The largest, 1_7, used 500.00 MB, which is 50.00% of its memory.\n");
}

TEST(UsageFormats, AreSlurms) {
  EXPECT_EQ(format_cpu_time(999us), "00:00:00");
  EXPECT_EQ(format_cpu_time(59min + 59s + 999'999us), "59:59.999");
  EXPECT_EQ(format_cpu_time(1h + 500ms), "01:00:00");
  EXPECT_EQ(format_cpu_time(27h), "1-03:00:00");
  EXPECT_EQ(format_rss(512 * kibibyte + 1), "512K");
  EXPECT_EQ(format_rss(1536 * kibibyte), "1.50M");
  EXPECT_EQ(format_rss(2048 * mebibyte), "2G");
  EXPECT_EQ(format_rss(166'047'744, 'G'), "0.15G");
}

}  // namespace
}  // namespace ramify::cmd::slurm
