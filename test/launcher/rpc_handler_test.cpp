#include <sys/wait.h>

#include <csignal>

#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class RpcHandlerTest : public ControllerFixture {
 protected:
  void update(const std::string& name, const std::function<void(proto::JobUpdate&)>& change) {
    proto::RpcRequest rpc;
    rpc.mutable_update()->mutable_jobs()->add_jobs(name);
    change(*rpc.mutable_update());
    EXPECT_EQ(call(rpc).error(), "");
  }

  std::uint32_t submit_after(const std::string& dependencies, const std::string& array = "") {
    proto::RpcRequest rpc = batch_job(1, array);
    rpc.mutable_submit()->set_dependencies(dependencies);
    return submit(rpc);
  }
};

TEST_F(RpcHandlerTest, ARepeatedSubmissionMakesOneJob) {
  proto::RpcRequest rpc = batch_job(1);
  EXPECT_EQ(call(rpc).accepted(), 1U);
  restart();
  EXPECT_EQ(call(rpc).accepted(), 1U);
  EXPECT_EQ(submit(batch_job(1)), 2U);
}

TEST_F(RpcHandlerTest, ARequestWithoutATokenIsRefused) {
  controller->on_request(user, batch_job(1));
  run();
  EXPECT_TRUE(take_response(user).has_error());
  EXPECT_EQ(database->next_job_id(), 1U);
}

TEST_F(RpcHandlerTest, ARepeatedChangeGetsItsFirstResponse) {
  proto::RpcRequest held = batch_job(1);
  held.mutable_submit()->mutable_job()->set_held(true);
  submit(held);
  std::vector<proto::RpcRequest> changes(3);
  changes[0].mutable_release()->add_jobs("1");
  changes[1].mutable_reserve()->set_name("r");
  changes[1].mutable_reserve()->set_hosts("n2");
  changes[1].mutable_reserve()->set_start(store_time(now));
  changes[2].set_unreserve("r");
  for (proto::RpcRequest& rpc : changes) {
    EXPECT_TRUE(call(rpc).has_done());
    restart();
    EXPECT_TRUE(call(rpc).has_done());
    rpc.clear_token();
    EXPECT_TRUE(call(rpc).has_error());
  }
}

TEST_F(RpcHandlerTest, ASignalIsSentOnceWheneverTheControllerDies) {
  submit(batch_job(1));
  proto::RpcRequest rpc;
  rpc.set_token("the same");
  rpc.mutable_cancel()->add_jobs("1");
  rpc.mutable_cancel()->mutable_signal()->set_number(SIGUSR1);
  rpc.mutable_cancel()->mutable_signal()->set_to_script(true);
  controller->on_request(user, rpc);
  restart(false);  // Nothing was saved, and the request returns sooner than the daemon.
  EXPECT_TRUE(call(rpc).has_done());
  register_daemon(NodeId{0});
  run();
  restart();
  EXPECT_TRUE(call(rpc).has_done());
  EXPECT_THAT(daemons.at(n1).script_signals, ElementsAre(SIGUSR1));
}

TEST_F(RpcHandlerTest, ALoweredThrottleStartsNothingUntilFewerRun) {
  submit(batch_job(1, "1-5%3"));
  update("1_5", [](auto& change) { change.set_throttle(1); });
  EXPECT_THAT(states(1, 5), ElementsAre("running", "running", "running", "pending", "pending"));
  end_script(1, 0);
  end_script(2, 0);
  EXPECT_THAT(states(3, 3), ElementsAre("running", "pending", "pending"));
  end_script(3, 0);
  EXPECT_THAT(states(4, 2), ElementsAre("running", "pending"));
}

TEST_F(RpcHandlerTest, ATaskThatIsPutOffHoldsUpNoOther) {
  proto::RpcRequest held = batch_job(1, "1-3");
  held.mutable_submit()->mutable_job()->set_held(true);
  submit(held);
  update("1_1", [&](auto& change) { change.set_not_before(store_time(now + 1h)); });
  restart();
  proto::RpcRequest release;
  release.mutable_release()->add_jobs("1");
  call(release);
  EXPECT_THAT(states(1, 3), ElementsAre("pending", "running", "running"));
}

TEST_F(RpcHandlerTest, ATaskThatIsBroughtForwardOrRenamedStartsAlone) {
  proto::RpcRequest early = batch_job(1, "1-3");
  early.mutable_submit()->mutable_job()->set_not_before(store_time(now + 1h));
  submit(early);
  update("1_3", [&](auto& change) { change.set_not_before(store_time(now)); });
  EXPECT_THAT(states(1, 3), ElementsAre("pending", "pending", "running"));

  EXPECT_EQ(submit_after("singleton", "1-2"), 4U);
  update("4_2", [](auto& change) { change.set_name("other"); });
  EXPECT_THAT(states(4, 2), ElementsAre("pending", "running"));
}

TEST_F(RpcHandlerTest, AScriptThatEndsWithItsStepKeepsItsExitCode) {
  submit(batch_job(1));
  request_step(ClientId{10}, 1, 1);
  complete_step(ClientId{10}, 1,
                make_result(JobResult::STEP_FAILED, {.status = 3, .detail = "rank 0 exited"}));
  end_script(1, W_EXITCODE(3, 0));
  EXPECT_EQ(ending_of(1), "job 1 failed in step 1.0: rank 0 exited");
  EXPECT_EQ(stored(1).result().status(), 3);
  EXPECT_TRUE(stored(1).result().is_exit_code());
}

TEST_F(RpcHandlerTest, ARequeuedJobKeepsNothingOfItsRun) {
  proto::RpcRequest rpc = batch_job(1);
  rpc.mutable_submit()->mutable_job()->set_held(true);
  rpc.mutable_submit()->mutable_job()->mutable_request()->set_time_limit_ms(60'000);
  rpc.mutable_submit()->mutable_job()->mutable_warning()->set_number(SIGUSR1);
  rpc.mutable_submit()->mutable_job()->set_warning_lead_ms(50'000);
  submit(rpc);
  const proto::Job submitted = stored(1);
  manager->set_held(JobId{1}, false, "alice");
  run();
  request_step(ClientId{10}, 1, 1);
  complete_step(ClientId{10}, 1, make_result(JobResult::STEP_FAILED));
  request_step(ClientId{11}, 1, 1);
  run(20s);
  EXPECT_TRUE(stored(1).was_warned());

  proto::RpcRequest requeue;
  requeue.mutable_requeue()->mutable_jobs()->add_jobs("1");
  requeue.mutable_requeue()->mutable_requeue()->set_holds(true);
  EXPECT_TRUE(call(requeue).has_done());
  proto::Job requeued = stored(1);
  EXPECT_EQ(requeued.restarts(), 1U);
  requeued.clear_restarts();
  requeued.clear_requeue_token();
  requeued.clear_not_before();
  EXPECT_EQ(requeued.SerializeAsString(), submitted.SerializeAsString());
}

TEST_F(RpcHandlerTest, DependenciesRememberFailuresAcrossARestart) {
  submit(batch_job(1, "1-2"));
  end_script(1, W_EXITCODE(1, 0));
  EXPECT_EQ(submit_after("afternotok:1"), 3U);
  EXPECT_EQ(submit_after("aftercorr:1", "1-2"), 4U);
  EXPECT_EQ(ending_of(4),
            "job 4_1 can never run: job 1_1 ended in a way that rules out aftercorr:1_1");
  EXPECT_EQ(ending_of(submit_after("afterok:1")),
            "job 6 can never run: job 1 ended in a way that rules out afterok:1");
  restart();
  EXPECT_THAT(states(3, 3), ElementsAre("pending", "cancelled", "pending"));
  end_script(2, 0);
  EXPECT_THAT(states(3, 3), ElementsAre("running", "cancelled", "running"));
}

TEST_F(RpcHandlerTest, AWaiterLearnsWhyItWaitsAndThenTheOldestFailure) {
  submit(batch_job(8, "1-3"));
  proto::RpcRequest wait;
  wait.mutable_wait()->add_jobs("1_3");
  call(wait, ClientId{10});
  wait.mutable_wait()->add_jobs("1");
  call(wait);
  run(3s);
  EXPECT_THAT(take_response(ClientId{10}).notice(), HasSubstr("job 1_3 waits for job 1_1"));
  end_script(2, SIGKILL);
  end_script(3, W_EXITCODE(4, 0));
  EXPECT_FALSE(take_response(user).has_waited());
  end_script(1, 0);
  EXPECT_EQ(client::describe(take_response(user).waited()),
            "job 1_2 failed: its script was killed by SIGKILL");
}

TEST_F(RpcHandlerTest, AJobWithRanksPerSocketGetsCoresOfEachSocket) {
  proto::RpcRequest spread = batch_job(2);
  spread.mutable_submit()->mutable_job()->mutable_request()->set_ranks_per_socket(1);
  submit(spread);
  submit(batch_job(3));  // This fills the first socket of n1.
  submit(spread);
  EXPECT_EQ(cpus_of(stored(1).nodes(0)), "0,4");
  EXPECT_EQ(cpus_of(stored(2).nodes(0)), "1-3");
  EXPECT_EQ(stored(3).nodes(0).name(), "n2");
  EXPECT_EQ(cpus_of(stored(3).nodes(0)), "0,4");
}

TEST(JobResults, EachReasonHasWordsAndAnOldResultKeepsItsOwn) {
  for (int reason = JobResult::SUCCEEDED; reason <= JobResult::Reason_MAX; ++reason)
    EXPECT_NE(client::format_result("7", make_result(static_cast<JobResult::Reason>(reason))), "");
  JobResult old;
  old.set_why("was cancelled by bob@login");
  EXPECT_EQ(client::describe("7", old), "job 7 was cancelled by bob@login");
  EXPECT_EQ(client::describe("7", make_result(JobResult::TIME_LIMIT, {.limit = 90'000})),
            "job 7 reached its time limit of 1m30s");
  EXPECT_EQ(client::format_step_result("7", client::script_result(W_EXITCODE(137, 0))),
            "exited with status 137");
}

}  // namespace
}  // namespace ramify::controller
