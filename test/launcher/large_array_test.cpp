// Arrays of a million tasks, which the queue holds as a few records.

#include <sys/wait.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "launcher/cmd/slurm/job_row.h"
#include "launcher/controller/reports.h"
#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

// Each task takes a whole node, so two run at a time.
class LargeArrayTest : public ControllerFixture {
 protected:
  RpcResponse submit_array(const std::string& indexes, const std::string& dependencies = "",
                           bool held = false) {
    RpcRequest rpc = batch_job(8, indexes);
    rpc.mutable_submit()->set_dependencies(dependencies);
    rpc.mutable_submit()->mutable_job()->set_held(held);
    rpc.mutable_submit()->mutable_job()->mutable_request()->set_time_limit_ms(3'600'000);
    return call(rpc);
  }

  // These return the error, if there is one.
  std::string order(JobSelection* (RpcRequest::*kind)(), const std::string& name) {
    RpcRequest rpc;
    (rpc.*kind)()->add_jobs(name);
    return call(rpc).error();
  }
  std::string hold(const std::string& name) { return order(&RpcRequest::mutable_hold, name); }
  std::string release(const std::string& name) { return order(&RpcRequest::mutable_release, name); }
  std::string cancel(const std::string& name) { return order(&RpcRequest::mutable_cancel, name); }
  std::string set_dependencies(const std::string& name, const std::string& dependencies) {
    RpcRequest rpc;
    rpc.mutable_update()->mutable_jobs()->add_jobs(name);
    rpc.mutable_update()->set_dependencies(dependencies);
    return call(rpc).error();
  }

  // As squeue would show them: "1_[2-9] Resources".
  std::vector<std::string> rows(const std::string& name, bool folds = true) {
    RpcRequest rpc;
    rpc.mutable_list_jobs()->add_jobs(name);
    const proto::Listing listing = call(rpc).listing();
    const std::vector entries(listing.jobs().begin(), listing.jobs().end());
    std::vector<std::string> lines;
    for (const auto& row : cmd::slurm::rows_of_jobs(entries, folds, now)) {
      lines.push_back(
          fmt::format("{} {}", row.label(),
                      row.is_pending() ? cmd::slurm::reason_of(*row.entry) : state_of(row.job())));
    }
    return lines;
  }

  std::size_t live_records() { return manager->queue().jobs().size(); }
};

TEST_F(LargeArrayTest, AListFindsItsTasksAmongIndexesWithGaps) {
  submit_array("1,2,5,9,10,20,22,40", "", true);
  EXPECT_THAT(rows("1_[5,9]"), ElementsAre(testing::StartsWith("1_[5,9] ")));
  EXPECT_THAT(rows("1_[3-20]"), ElementsAre(testing::StartsWith("1_[5,9-10,20] ")));
  EXPECT_THAT(rows("1_[10,22-99]"), ElementsAre(testing::StartsWith("1_[10,22,40] ")));
  EXPECT_THAT(cancel("1_[6-8]"), HasSubstr("there is no job"));
}

TEST_F(LargeArrayTest, TasksAreSplitOffAsTheyStartAndKeepTheirIds) {
  EXPECT_EQ(submit_array("1-1000000").accepted(), 1U);
  EXPECT_EQ(live_records(), 3U);
  end_script(1, 0);
  restart();
  EXPECT_THAT(rows("1"), ElementsAre("1_1 completed", "1_2 running", "1_3 running",
                                     "1_[4-1000000] Resources"));
  EXPECT_EQ(label_of(stored(777'777)), "1_777777");
  EXPECT_EQ(submit_array("0-4000000").accepted(), 1'000'001U);
  EXPECT_EQ(live_records(), 4U);
}

TEST_F(LargeArrayTest, ARangeIsHeldReleasedAndCancelledAsOneRecord) {
  submit_array("0-999999%1");
  EXPECT_EQ(hold("1_[5-900000]"), "");
  restart();
  EXPECT_THAT(rows("1"),
              ElementsAre("1_0 running", "1_[1-4%1] JobArrayTaskLimit",
                          "1_[5-900000%1] JobHeldUser", "1_[900001-999999%1] JobArrayTaskLimit"));
  EXPECT_EQ(release("1"), "");
  EXPECT_EQ(live_records(), 2U);
  EXPECT_EQ(database->jobs(1, 1'000'001).size(), 2U);
  EXPECT_EQ(cancel("1_[2-999998]"), "");
  EXPECT_THAT(rows("1_[0-2,999999]", false),
              ElementsAre("1_0 running", "1_1 JobArrayTaskLimit", "1_2 cancelled",
                          "1_999999 JobArrayTaskLimit"));

  RpcRequest log;
  log.set_log("1_500");
  const auto lines = nlohmann::json::parse(call(log).json());
  EXPECT_EQ(lines.at(1)["subject"], "1_500");
  EXPECT_EQ(lines.at(1)["text"], "was held by alice@login");
  EXPECT_EQ(lines.back()["text"], "ended: cancelled, status 143");
}

TEST_F(LargeArrayTest, AListOfTasksMayHaveAStrideButNotScatterThemWithoutBound) {
  submit_array("0-1999999:2", "", true);
  EXPECT_EQ(cancel("1_[10-1999999:2]"), "");
  EXPECT_THAT(rows("1"), ElementsAre("1_[0,2,4,6,8] JobHeldUser", "1_[10-1999998:2] cancelled"));
  EXPECT_THAT(cancel("1_[1-99:2]"), HasSubstr("there is no job"));
  submit_array("0-999999", "", true);
  EXPECT_THAT(cancel("1000001_[0-999999:2]"), HasSubstr("at most 100000 ranges"));
}

TEST_F(LargeArrayTest, CancelledTasksCanBeRequeuedAloneOrTogether) {
  submit_array("0-999999", "", true);
  cancel("1");
  for (const char* name : {"1_7", "1_[100-999999]"}) {
    RpcRequest rpc;
    rpc.mutable_requeue()->mutable_jobs()->add_jobs(name);
    EXPECT_EQ(call(rpc).error(), "");
  }
  run(1s);
  restart();
  EXPECT_THAT(rows("1"), ElementsAre("1_[0-6] cancelled", "1_7 running", "1_[8-99] cancelled",
                                     "1_100 running", "1_[101-999999] Resources"));
}

TEST_F(LargeArrayTest, AWaiterHearsOnlyOfItsOwnTasks) {
  submit_array("0-999999", "", true);
  RpcRequest wait;
  wait.mutable_wait()->add_jobs("1_[500-600000]");
  const ClientId waiter{10};
  call(wait, waiter);
  run(3s);
  EXPECT_EQ(take_response(waiter).notice(), "job 1_500 is held");
  cancel("1_[1000-999999]");
  EXPECT_FALSE(take_response(waiter).has_waited());
  cancel("1");
  EXPECT_EQ(take_response(waiter).waited().job(), "1_500");
  EXPECT_EQ(call(wait, waiter).waited().job(), "1_500");
}

TEST_F(LargeArrayTest, AftercorrKeepsTheTasksThatAreReadyTogether) {
  submit_array("1-1000000");
  submit_array("1-1000000", "aftercorr:1");
  for (const std::uint32_t task : {2, 1, 4, 3, 6}) end_script(task, 0);
  end_script(7, W_EXITCODE(1, 0));
  restart();
  EXPECT_EQ(live_records(), 3U + 4U);
  EXPECT_THAT(rows("1000001"),
              ElementsAre("1000001_[1-4] Resources", "1000001_5 Dependency", "1000001_6 Resources",
                          "1000001_7 cancelled", "1000001_[8-1000000] Dependency"));
  EXPECT_EQ(describe_wait(*manager, stored(1'000'009)),
            "job 1000001_9 waits for a dependency: job 1_9 (aftercorr)");
  cancel("1");
  EXPECT_THAT(rows("1000001_[1-7]"),
              ElementsAre("1000001_1 running", "1000001_2 running", "1000001_[3-4] Resources",
                          "1000001_5 cancelled", "1000001_6 Resources", "1000001_7 cancelled"));
  EXPECT_THAT(ending_of(1'500'000), HasSubstr("job 1_[8-1000000] ended in a way"));
}

TEST_F(LargeArrayTest, AftercorrPairsTasksByIndexWhateverTheStrides) {
  submit_array("0-12:2", "", true);
  const std::uint32_t second = submit_array("0-16:4,1", "aftercorr:1").accepted();
  std::vector<std::string> awaited;
  for (std::uint32_t id = second; id < second + 6; ++id) {
    const Dependency dependency = stored(id).dependencies(0);
    awaited.push_back(fmt::format("{}={}", dependency.name(), dependency.first_job()));
  }
  EXPECT_THAT(awaited, ElementsAre("1_0=1", "1=1", "1_4=3", "1_8=5", "1_12=7", "1=1"));
  release("1_8");
  end_script(5, 0);
  EXPECT_THAT(rows("8"),
              ElementsAre("8_[0-1,4] Dependency", "8_8 running", "8_[12,16] Dependency"));
}

TEST_F(LargeArrayTest, NewDependenciesAreCheckedTaskByTask) {
  submit_array("0-999999", "", true);
  submit_array("0-999999", "", true);
  EXPECT_EQ(set_dependencies("1000001", "aftercorr:1"), "");
  EXPECT_EQ(set_dependencies("1_5", "afterok:1000001_6"), "");
  EXPECT_THAT(set_dependencies("1_7", "afterok:1000001_7"), HasSubstr("wait for itself"));
  EXPECT_EQ(live_records(), 4U);
}

TEST_F(LargeArrayTest, SingletonRunsOneTaskAtATime) {
  submit_array("0-999999", "singleton");
  end_script(1, 0);
  EXPECT_THAT(rows("1"), ElementsAre("1_0 completed", "1_1 running", "1_[2-999999] Dependency"));
}

TEST_F(LargeArrayTest, AStepMayWaitForATaskAmidTheOthers) {
  submit_array("0-999999", "", true);
  const ClientId launcher{10};
  EXPECT_FALSE(request_step(launcher, 500, 1).has_grant());
  cancel("1");
  EXPECT_EQ(take_response(launcher).revoked().job(), "1_499");
}

TEST_F(LargeArrayTest, TasksThatAnEarlierReleaseStoredOneByOneAreMerged) {
  RpcRequest rpc = batch_job(8, "0-99");
  const proto::Job whole = manager->validate(rpc.submit(), {}).value().at(0);
  Jobs tasks;
  tasks.reserve(100);
  for (std::uint32_t i = 0; i < 100; ++i) tasks.push_back(client::tasks_of(whole, i));
  ASSERT_TRUE(database->submit(tasks, rpc.submit().script()));
  restart();
  EXPECT_THAT(rows("1"), ElementsAre("1_0 running", "1_1 running", "1_[2-99] Resources"));
  EXPECT_EQ(database->jobs(1, 101).size(), 3U);
}

TEST_F(LargeArrayTest, WhatIsUnboundedIsRefused) {
  RpcRequest rpc = batch_job(8, "0-999999");
  rpc.mutable_submit()->mutable_job()->mutable_metadata()->set_output(std::string(100'000, 'x'));
  EXPECT_THAT(call(rpc).error(), HasSubstr("each task that runs keeps a copy"));
  submit_array("0-999999:2", "", true);
  EXPECT_THAT(submit_array("0-999999", "aftercorr:1").error(), HasSubstr("the same indexes"));
  EXPECT_FALSE(manager->queue().check_room(max_live_jobs, 0));
  EXPECT_FALSE(manager->queue().check_room(1, max_live_bytes));
}

}  // namespace
}  // namespace ramify::controller
