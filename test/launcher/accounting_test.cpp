#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "launcher/client/job_result.h"
#include "launcher/cmd/slurm/accounting_filter.h"
#include "launcher/cmd/slurm/sacct_fields.h"
#include "launcher/cmd/slurm/sacctmgr_listing.h"

// The expected values are those of Slurm 24.11 with slurmdbd.
namespace ramify::cmd::slurm {
namespace {

class Accounting : public testing::Test {
 protected:
  static constexpr std::int64_t noon = 1'900'000'000'000;
  static constexpr std::int64_t minute = 60'000;

  // The job waited from 30 to 20 minutes ago, and then ran for 10.
  Accounting() {
    job_.set_id(7);
    job_.set_name("simulation-1");
    job_.set_is_batch(true);
    job_.set_state(proto::Job::ENDED);
    job_.set_submitted(noon - 30 * minute);
    job_.set_started(noon - 20 * minute);
    job_.set_ended(noon - 10 * minute);
    job_.add_nodes()->set_name("n1");
  }

  static Strings words_in(std::string_view line) {
    const auto all = words(line);
    return {all.begin(), all.end()};
  }

  // Returns what sacct would print for the job, or its error.
  std::string sacct(std::string_view line) const {
    const sched::Time now = client::load_time(noon);
    AccountingOptions options(sacct_table);
    options.add_mixed_words(words_in(line));
    const AccountingFilter filter = read_accounting_filter(options, now);
    if (options.error()) return options.error()->message;
    const auto columns = choose_fields(options.text_or("format", "JobID"), sacct_fields());
    if (!columns) return columns.error().message;
    AccountedJob job = account_for(entry_, now);
    if (!filter.admits(job)) return "";
    if (options.has("truncate")) truncate_to_window(job, filter.window, now);
    std::vector<SacctLine> lines{{job, job.record}};
    if (!options.has("allocations")) lines.push_back({job, job.steps.at(0)});
    return draw_table(*columns, lines, read_table_style(options));
  }

  static std::string sacctmgr_list(std::string_view line) {
    const KnownAccounts known{{"a", "b"}, {"high", "normal"}, "b"};
    return parse_sacctmgr_request(words_in(line))
        .and_then([&](const SacctmgrRequest& request) {
          return draw_sacctmgr_list(request, known, "ann",
                                    {.has_heading = false, .delimiter = "|"});
        })
        .value_or("error");
  }

  Entry entry_;
  proto::Job& job_ = *entry_.mutable_job();
};

TEST_F(Accounting, TheTimeWindowDependsOnJobsAndStates) {
  for (const std::string options :
       {"-j 7", "-S now-11minutes", "-S now-1hour -E now-29minutes", "-j 7 -s cd", "-j 7 -s PD",
        "-s r -S now-15minutes", "-s pending -S now-25minutes", "-s cd -S now-1hour -E now"})
    EXPECT_EQ(sacct("-nXP " + options), "7\n") << options;
  for (const std::string options :
       {"-S now-9minutes", "-S now-1hour -E now-31minutes", "-s cd", "-s r", "-j 7 -s f",
        "-s cd -S now-1hour", "-s r -S now-25minutes", "-s pd -S now-15minutes"})
    EXPECT_EQ(sacct("-nXP " + options), "") << options;
  EXPECT_EQ(sacct("-nPT -S now-15minutes -E now-12minutes -o elapsed"), "00:03:00\n00:03:00\n");
}

TEST_F(Accounting, AHeldJobIsShownOnlyIfItIsNamed) {
  job_.set_state(proto::Job::PENDING);
  job_.set_held(true);
  job_.clear_started();
  job_.clear_ended();
  job_.clear_nodes();
  EXPECT_EQ(sacct("-nXP -S now-1hour"), "");
  EXPECT_EQ(sacct("-nXP -j 7 -o state,eligible,start,ncpus,nnodes,timelimit"),
            "PENDING|Unknown|Unknown|0|1|Partition_Limit\n");
}

TEST_F(Accounting, EachEndingHasSlurmsStatesAndExitCodes) {
  using R = proto::JobResult;
  const auto after = [&](const R& result) {
    *job_.mutable_result() = result;
    return sacct("-nP -j 7 -o state,exitcode,failednode");
  };
  EXPECT_EQ(after(client::make_result(R::TIME_LIMIT)), "TIMEOUT|0:0|\nCANCELLED|0:15|\n");
  EXPECT_EQ(after(client::script_result(11)), "FAILED|0:11|\nCANCELLED|0:11|\n");
  EXPECT_EQ(after(client::make_result(R::MEMORY_LIMIT)),
            "OUT_OF_MEMORY|0:125|\nOUT_OF_MEMORY|0:125|\n");
  EXPECT_THAT(after(client::make_result(R::NODE_LOST, {.name = "n1"})),
              testing::StartsWith("NODE_FAIL|1:0|n1\n"));
  EXPECT_EQ(after(client::make_result(R::CANCELLED_BY_USER, {.user = "ann@login"})),
            "CANCELLED|0:0|\nCANCELLED|0:15|\n");
  job_.set_state(proto::Job::ENDING);
  job_.clear_ended();
  EXPECT_EQ(after(job_.result()), "RUNNING|0:0|\nRUNNING|0:0|\n");
}

TEST_F(Accounting, ValuesThatDoNotFit) {
  EXPECT_EQ(sacct("-X -j 7 -o jobid%3,JOBNAME,state%-11,elapsed%5,start%10,jobname%0"),
            "Job    JobName State       Elaps      Start JobName \n"
            "--- ---------- ----------- ----- ----------  \n"
            "  7 simulatio+ COMPLETED   00:10:00 ########## simulation-1 \n");
  job_.set_name("ééé");
  EXPECT_EQ(sacct("-nX -j 7 -o jobname%4"), " é+ \n");
}

TEST_F(Accounting, AnAbbreviationIsTheFirstFieldThatBeginsSo) {
  EXPECT_THAT(sacct("-XP -j 7 -o j,n,st,el,time,cpu,node,sub,ex"),
              testing::StartsWith(
                  "JobID|NCPUS|Start|Elapsed|Timelimit|CPUTime|NodeList|Submit|ExitCode\n"));
}

TEST_F(Accounting, UsersTextShiftsNoColumn) {
  job_.set_name("a|b;c\td\x1b");
  EXPECT_EQ(sacct("-nXp -j 7 -o jobname,jobid"), "a_b;c d |7|\n");
  EXPECT_EQ(sacct("-nXP -j 7 -o jobname,jobid --delimiter=;"), "a|b_c d ;7\n");
}

TEST_F(Accounting, BadValuesAreNamed) {
  using testing::HasSubstr;
  EXPECT_THAT(sacct("-j 7.x"), HasSubstr("Bad job/step specified"));
  EXPECT_THAT(sacct("-s done"), HasSubstr("done"));
  EXPECT_THAT(sacct("-i 3-1"), HasSubstr("3-1"));
  EXPECT_THAT(sacct("-S now+1hour"), HasSubstr("is after end time"));
  EXPECT_THAT(sacct("-o MaxRS5"), HasSubstr("Did you mean MaxRSS?"));
}

TEST_F(Accounting, SacctmgrListsWhatItsConditionsAllow) {
  EXPECT_EQ(sacctmgr_list("user"), "ann|b|None\n");
  EXPECT_EQ(sacctmgr_list("user bob"), "");
  EXPECT_EQ(sacctmgr_list("Users ann WithAssoc format=user,acct%20"), "ann|a\nann|b\n");
  EXPECT_EQ(sacctmgr_list("acc names=B"), "b|b|b\n");
  EXPECT_EQ(sacctmgr_list("assoc where user=ann account=a format=cluster,account,qos,maxwall"),
            "ramify|a|high,normal|\n");
  EXPECT_EQ(sacctmgr_list("qos format=name,priority,MaxTRESPerUser"), "high|0|\nnormal|0|\n");
  EXPECT_EQ(sacctmgr_list("cluster format=cluster"), "ramify\n");
  for (const char* entity :
       {"user withassoc", "account withassoc", "assoc", "qos", "cluster", "tres"})
    EXPECT_NE(sacctmgr_list(entity), "error") << entity;
  EXPECT_EQ(sacctmgr_list("qos colour=red"), "error");
}

}  // namespace
}  // namespace ramify::cmd::slurm
