#include <sys/wait.h>

#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;

class OutageTest : public ControllerFixture {
 protected:
  static proto::RpcRequest job_to_requeue(std::uint32_t node_count = 1) {
    proto::RpcRequest rpc = job_on(node_count);
    rpc.mutable_submit()->mutable_job()->set_wants_requeue(true);
    return rpc;
  }
  static proto::RpcRequest job_on(std::uint32_t node_count) {
    proto::RpcRequest rpc = batch_job(8 * node_count);
    rpc.mutable_submit()->mutable_job()->mutable_request()->set_max_nodes(node_count);
    return rpc;
  }

  // The node accepts the job, and is cut off before the start arrives.
  void lose_the_start(std::uint32_t node_count = 1) {
    controller->on_request(user, with_token(job_on(node_count)));
    controller->run_cycle();
    proto::RpcRequest accepted;
    accepted.mutable_offer_accepted()->set_job(1);
    accepted.mutable_offer_accepted()->set_number(1);
    controller->on_request(daemons.at(n1).link.value(), accepted);
    daemons.at(n1).is_cut_off = true;
    run();
    ASSERT_THAT(states(1, 1), ElementsAre("running"));
  }
  static proto::RpcRequest with_token(proto::RpcRequest rpc) {
    rpc.set_token(random_hex(8));
    return rpc;
  }

  proto::RpcResponse requeue(const std::string& job) {
    proto::RpcRequest rpc;
    rpc.mutable_requeue()->mutable_jobs()->add_jobs(job);
    return call(rpc);
  }

  proto::RpcResponse cancel(const std::string& job) {
    proto::RpcRequest rpc;
    rpc.mutable_cancel()->add_jobs(job);
    return call(rpc);
  }
  // It lasts until the next restart.
  void fill_the_disk() { database->sql().execute_script("PRAGMA query_only = 1"); }

  std::vector<std::string> log_of(std::uint32_t job) {
    std::vector<std::string> lines;
    for (const LogEntry& event : database->events_of(JobId{job})) lines.push_back(event.text);
    return lines;
  }
  std::vector<std::string> earlier_runs(std::uint32_t job) {
    std::vector<std::string> ends;
    for (const proto::Job& ended : database->earlier_runs_of(JobId{job}))
      ends.push_back(state_of(ended));
    return ends;
  }
};

TEST_F(OutageTest, ASilentNodeGetsNoJobAndKeepsItsOwnUntilSlurmdTimeout) {
  submit(batch_job(1));
  cut_off(n1);
  EXPECT_EQ(manager->node_table().outage(n1).value().state, "not_responding");
  submit(batch_job(1));
  EXPECT_EQ(stored(2).nodes(0).name(), "n2");
  run(299s);
  EXPECT_THAT(states(1, 1), ElementsAre("running"));
  run(1s);
  EXPECT_EQ(ending_of(1),
            "job 1 lost node n1: it did not respond for 5m (SlurmdTimeout). How its script ended "
            "is unknown");
}

TEST_F(OutageTest, WhatHappenedInAnOutageIsRecordedHoweverLongItLasted) {
  for (std::uint32_t job = 1; const Duration outage : {Duration(25s), Duration(1h)}) {
    proto::RpcRequest rpc = batch_job(1);
    rpc.mutable_submit()->mutable_job()->mutable_request()->set_time_limit_ms(10'000);
    submit(rpc);
    cut_off(n1);
    end_script(job, W_EXITCODE(3, 0));
    run(outage);
    restart();
    EXPECT_THAT(ending_of(job++), HasSubstr("failed: its script exited with status 3"));
    EXPECT_THAT(daemons.at(n1).jobs, IsEmpty());
    EXPECT_THAT(manager->node_table()[n1].record.uncertain_runs(), IsEmpty());
  }
}

TEST_F(OutageTest, AScriptThatEndedInTimeHasNotTimedOut) {
  proto::RpcRequest rpc = job_on(2);
  rpc.mutable_submit()->mutable_job()->mutable_request()->set_time_limit_ms(2000);
  submit(rpc);
  daemons.at(n1).is_cut_off = true;
  end_script(1, 0);
  run(6s);
  EXPECT_THAT(states(1, 1), ElementsAre("completing"));
  register_daemon(n1);
  run();
  EXPECT_THAT(states(1, 1), ElementsAre("completed"));
}

TEST_F(OutageTest, OnlyTheScriptsNodeSaysWhetherItEndedInTime) {
  submit(job_on(2));
  restart(false);
  daemons.at(n1).end(1, client::script_result(0));
  daemons.at(n2).end(1, make_result(JobResult::TIME_LIMIT));
  register_daemon(n2);
  run();
  register_daemon(n1);
  run();
  EXPECT_THAT(states(1, 1), ElementsAre("completed"));
}

TEST_F(OutageTest, ANewDaemonIsNotSentAJobThatReachedItsTimeLimitUnderTheOldOne) {
  submit(job_on(2));
  cut_off(n1);
  daemons.at(n2).end(1, make_result(JobResult::TIME_LIMIT));
  run();
  replace_daemon(n2);
  run();
  EXPECT_THAT(daemons.at(n2).jobs, IsEmpty());
  register_daemon(n1);
  run();
  EXPECT_THAT(states(1, 1), ElementsAre("timeout"));
}

TEST_F(OutageTest, AJobThatADeadNodeWasOfferedRunsElsewhere) {
  daemons.at(n1).is_cut_off = true;
  submit(batch_job(8));
  run(6s);
  EXPECT_THAT(states(1, 1), ElementsAre("pending"));
  cut_off(n1);
  run();
  EXPECT_THAT(daemons.at(n2).started_scripts, ElementsAre(1));
  EXPECT_EQ(stored(1).restarts(), 0U);
  register_daemon(n1);
  run();
  EXPECT_THAT(daemons.at(n1).started_scripts, IsEmpty());
  EXPECT_THAT(log_of(1), Not(Contains("started on n1")));
}

TEST_F(OutageTest, ALostStartIsSentAgain) {
  lose_the_start();
  EXPECT_THAT(log_of(1), IsEmpty());
  register_daemon(n1);
  run();
  EXPECT_THAT(daemons.at(n1).started_scripts, ElementsAre(1));
  EXPECT_THAT(log_of(1), Contains("started on n1"));
}

TEST_F(OutageTest, AJobThatWasGivenUpIsLaterKnownNotToHaveStarted) {
  lose_the_start();
  cut_off(n1);
  run(1h);
  EXPECT_TRUE(stored(1).result().is_uncertain());
  register_daemon(n1);
  run();
  EXPECT_THAT(ending_of(1), StartsWith("job 1 never started, since it lost node n1"));
  EXPECT_THAT(log_of(1), Not(Contains(StartsWith("started"))));
}

TEST_F(OutageTest, AStartThatCrossesTheDaemonsShutdownGoesElsewhereAsAFirstRun) {
  lose_the_start();
  daemons.at(n1).is_cut_off = false;
  daemons.at(n1).state.shut_down("its daemon got SIGTERM");
  run(1s);
  EXPECT_THAT(daemons.at(n2).started_scripts, ElementsAre(1));
  EXPECT_EQ(client::restart_count(stored(1)), 0U);
  EXPECT_THAT(earlier_runs(1), IsEmpty());
}

TEST_F(OutageTest, ARetryStartsOnlyAfterTheCutOffNodeHasEndedTheOriginal) {
  submit(job_to_requeue());
  cut_off(n1);
  run(293s);
  EXPECT_FALSE(daemons.at(n1).jobs.at(1).has_result());
  run(14s);
  EXPECT_TRUE(daemons.at(n1).jobs.at(1).clean());
  EXPECT_THAT(daemons.at(n2).started_scripts, IsEmpty());
  run(1s);
  EXPECT_THAT(daemons.at(n2).started_scripts, ElementsAre(1));
  EXPECT_EQ(client::restart_count(stored(1)), 1U);
  EXPECT_THAT(earlier_runs(1), ElementsAre("node_fail"));
}

TEST_F(OutageTest, AControllerThatIsKnownToBeDownEndsNoJob) {
  submit(job_to_requeue());
  node::DaemonStateMachine& daemon = daemons.at(n1).state;
  for (TimePoint time; time < TimePoint(1h); time += 1s) {
    daemon.on_disconnect({"it refused the connection", ErrorCode::refused}, time);
    daemon.on_deadline(time);
  }
  EXPECT_FALSE(daemons.at(n1).jobs.at(1).has_result());
}

TEST_F(OutageTest, ARetryThatStillWaitsIsCalledOffIfTheOriginalSucceeded) {
  submit(job_to_requeue());
  cut_off(n1);
  cut_off(n2);
  end_script(1, 0);
  run(1h);
  EXPECT_THAT(states(1, 1), ElementsAre("pending"));
  restart();
  EXPECT_THAT(states(1, 1), ElementsAre("completed"));
  EXPECT_THAT(daemons.at(n1).started_scripts, ElementsAre(1));
  EXPECT_THAT(earlier_runs(1), IsEmpty());
}

TEST_F(OutageTest, AJobRunsAgainOnlyUpToMaxBatchRequeue) {
  submit(job_to_requeue());
  for (int loss = 0; loss < 6; ++loss) {
    EXPECT_THAT(states(1, 1), ElementsAre("running"));
    replace_daemon(n1);
    run(10s);
  }
  EXPECT_THAT(states(1, 1), ElementsAre("node_fail"));
  EXPECT_EQ(earlier_runs(1).size(), 5U);
}

TEST_F(OutageTest, AScriptThatFailsWhileAnotherNodeIsLostHasLostThatNode) {
  submit(job_to_requeue(2));
  cut_off(n2);
  end_script(1, W_EXITCODE(1, 0));
  run(301s);
  EXPECT_THAT(earlier_runs(1), ElementsAre("node_fail"));
  EXPECT_THAT(states(1, 1), ElementsAre("pending"));
}

TEST_F(OutageTest, AnEndedJobCanBeRequeuedAndItsDependentsSeeTheNewRun) {
  submit(batch_job(1));
  end_script(1, W_EXITCODE(1, 0));
  EXPECT_TRUE(requeue("1").has_done());
  proto::RpcRequest dependent = batch_job(1);
  dependent.mutable_submit()->set_dependencies("afterok:1");
  submit(dependent);
  run(1s);
  EXPECT_THAT(states(1, 2), ElementsAre("running", "pending"));
  end_script(1, 0);
  EXPECT_THAT(states(1, 2), ElementsAre("completed", "running"));
  EXPECT_THAT(earlier_runs(1), ElementsAre("failed"));
}

TEST_F(OutageTest, ANodesLateReportLeavesAUsersRequeueAlone) {
  submit(batch_job(1));
  cut_off(n1);
  end_script(1, 0);
  run(1h);
  EXPECT_TRUE(requeue("1").has_done());
  run(1s);
  register_daemon(n1);
  run();
  EXPECT_THAT(states(1, 1), ElementsAre("running"));
  EXPECT_THAT(earlier_runs(1), ElementsAre("completed"));
}

TEST_F(OutageTest, ALostStartDoesNotLookLikeAStartToTheNextController) {
  lose_the_start();
  EXPECT_TRUE(cancel("1").has_done());
  fill_the_disk();
  register_daemon(n1);
  run();
  restart();
  EXPECT_THAT(states(1, 1), ElementsAre("cancelled"));
  EXPECT_THAT(log_of(1), Not(Contains(StartsWith("started"))));
}

TEST_F(OutageTest, AJobThatLostANodeGoesElsewhereIfItsScriptsDaemonLeavesWithoutTheStart) {
  lose_the_start(2);
  replace_daemon(n2);
  run();
  daemons.at(n1).is_cut_off = false;
  daemons.at(n1).state.shut_down("its daemon got SIGTERM");
  run();
  EXPECT_THAT(states(1, 1), ElementsAre("pending"));
  EXPECT_EQ(client::restart_count(stored(1)), 0U);
}

TEST_F(OutageTest, TheNextControllerStillKnowsThatAJobNeverStarted) {
  lose_the_start(2);
  cut_off(n2);
  daemons.at(n1).is_cut_off = false;
  daemons.at(n1).state.shut_down("its daemon got SIGTERM");
  run();
  restart(false);
  run();
  EXPECT_EQ(ending_of(1), "job 1 never started, since it lost node n1: its daemon got SIGTERM");
}

TEST_F(OutageTest, ADoubtThatTheScriptsNodeRepeatsToTheNextControllerIsNone) {
  submit(batch_job(1));
  cut_off(n1);
  fill_the_disk();
  run(301s);
  register_daemon(n1);
  run();
  restart();
  EXPECT_THAT(states(1, 1), ElementsAre("node_fail"));
  EXPECT_FALSE(stored(1).result().is_uncertain());
}

TEST_F(OutageTest, AScriptThatOutlivedItsLimitOnASilentNodeHasTimedOut) {
  for (std::uint32_t job = 1; const Duration outage : {Duration(297s), Duration(1h)}) {
    proto::RpcRequest rpc = job_to_requeue();
    rpc.mutable_submit()->mutable_job()->mutable_request()->set_time_limit_ms(2000);
    submit(rpc);
    daemons.at(n1).is_cut_off = true;
    run(3s);
    cut_off(n1);
    run(outage);
    register_daemon(n1);
    run();
    EXPECT_THAT(ending_of(job++), testing::EndsWith("reached its time limit of 2s"));
  }
}

TEST_F(OutageTest, AScriptsOwnFailureIsRecordedWhileAnotherNodeIsStillClearing) {
  submit(job_on(2));
  cut_off(n1);
  end_script(1, W_EXITCODE(3, 0));
  run(200s);
  cut_off(n2);
  run(101s);
  register_daemon(n1);
  register_daemon(n2);
  run();
  EXPECT_EQ(ending_of(1), "job 1 failed: its script exited with status 3");
}

TEST_F(OutageTest, AJobThatIsCancelledWhileItEndsDoesNotRunAgain) {
  submit(job_to_requeue(2));
  cut_off(n2);
  end_script(1, W_EXITCODE(1, 0));
  EXPECT_TRUE(cancel("1").has_done());
  restart(false);
  register_daemon(n1);
  run(310s);
  EXPECT_THAT(states(1, 1), ElementsAre("node_fail"));
}

TEST_F(OutageTest, AUsersRequeueStaysWhenThatForALostNodeIsCalledOff) {
  submit(job_to_requeue(2));
  cut_off(n1);
  end_script(1, 0);
  replace_daemon(n2);
  EXPECT_TRUE(requeue("1").has_done());
  register_daemon(n1);
  run(10s);
  EXPECT_THAT(states(1, 1), ElementsAre("running"));
  EXPECT_THAT(earlier_runs(1), ElementsAre("completed"));
}

TEST_F(OutageTest, AnEndedTaskThatIsRequeuedObeysTheThrottleOfToday) {
  submit(batch_job(1, "0-1"));
  end_script(1, 0);
  proto::RpcRequest rpc;
  rpc.mutable_update()->mutable_jobs()->add_jobs("1");
  rpc.mutable_update()->set_throttle(1);
  EXPECT_TRUE(call(rpc).has_done());
  EXPECT_TRUE(requeue("1_0").has_done());
  run(10s);
  EXPECT_THAT(states(1, 2), ElementsAre("pending", "running"));
}

TEST_F(OutageTest, ANodeThatReconnectsIsToldAgainToEndAJobThatWasGivenUp) {
  submit(batch_job(1));
  cut_off(n1);
  run(inventory.settings().slurmd_timeout + 1s);
  register_daemon(n1);
  daemons.at(n1).is_cut_off = true;
  run();
  register_daemon(n1);
  run();
  EXPECT_THAT(daemons.at(n1).jobs, IsEmpty());
}

}  // namespace
}  // namespace ramify::controller
