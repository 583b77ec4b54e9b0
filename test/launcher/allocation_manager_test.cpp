#include <csignal>

#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class AllocationManagerTest : public ControllerFixture {
 protected:
  static constexpr ClientId first{10};
  static constexpr ClientId second{11};
  static constexpr ClientId third{12};

  static proto::RpcRequest allocation(std::uint32_t ranks) {
    proto::RpcRequest rpc = batch_job(ranks);
    rpc.mutable_submit()->mutable_job()->set_is_batch(false);
    return rpc;
  }

  std::string grow(ClientId client, const std::string& node, std::uint32_t cpus) {
    proto::RpcRequest rpc;
    rpc.mutable_grow()->set_job(1);
    rpc.mutable_grow()->set_step_token(std::to_string(number(client)));
    (*rpc.mutable_grow()->mutable_cpus())[node] = cpus;
    return cpus_of(call(rpc, client).grown().nodes().at(0));
  }
};

TEST_F(AllocationManagerTest, AStepWaitsForTheCpusOfAnother) {
  submit(batch_job(4));
  EXPECT_EQ(cpus_of(request_step(first, 1, 3).grant().nodes().at(0)), "0-2");
  EXPECT_FALSE(request_step(second, 1, 2).has_grant());
  run(1s);
  EXPECT_THAT(take_response(second).notice(), HasSubstr("held by 1.0"));
  complete_step(first, 1, make_result(JobResult::SUCCEEDED));
  EXPECT_EQ(take_response(second).grant().credential().step(), 1U);
}

TEST_F(AllocationManagerTest, AStepThatCanNeverFitIsRefusedWithItsCode) {
  submit(batch_job(2));
  const proto::RpcResponse refusal = request_step(first, 1, 3);
  EXPECT_THAT(refusal.error(), HasSubstr("never run"));
  EXPECT_EQ(static_cast<ErrorCode>(refusal.error_code()), ErrorCode::unsatisfiable);
}

TEST_F(AllocationManagerTest, ADryRunNeitherWaitsNorLeavesAStep) {
  submit(batch_job(2));
  request_step(first, 1, 2);
  EXPECT_TRUE(request_step(second, 1, 2, [](auto& step) { step.set_dry_run(true); }).has_grant());
  controller->on_disconnect(second, {});
  run();
  EXPECT_EQ(stored(1).next_step(), 1U);
  EXPECT_FALSE(stored(1).has_step_failure());
}

TEST_F(AllocationManagerTest, AStepWithRanksPerSocketGetsCpusOfEachSocket) {
  const auto one_per_socket = [](auto& step) { step.mutable_request()->set_ranks_per_socket(1); };
  submit(batch_job(8));
  EXPECT_EQ(cpus_of(request_step(first, 1, 2, one_per_socket).grant().nodes().at(0)), "0,4");
  submit(batch_job(4));  // All its CPUs are in one socket.
  EXPECT_TRUE(request_step(second, 2, 2, one_per_socket).has_error());
  // This option chooses nodes by their hardware, and not by what the job holds of it.
  const auto two_sockets = [](auto& step) { step.mutable_request()->set_min_sockets(2); };
  EXPECT_TRUE(request_step(third, 2, 2, two_sockets).has_grant());
}

TEST_F(AllocationManagerTest, AStepGrowsOnlyIntoFreeCpusAndKeepsThem) {
  submit(batch_job(6));
  request_step(first, 1, 1);
  request_step(second, 1, 2);
  EXPECT_EQ(grow(first, "n1", 2), "0,3");
  EXPECT_EQ(grow(first, "n1", 2), "0,3");
  EXPECT_EQ(grow(first, "n1", 6), "0,3-5");
  EXPECT_EQ(grow(first, "n2", 1), "");
  restart();
  EXPECT_FALSE(request_step(third, 1, 3).has_grant());
  complete_step(first, 1, make_result(JobResult::SUCCEEDED));
  EXPECT_EQ(cpus_of(take_response(third).grant().nodes().at(0)), "0,3-4");
}

TEST_F(AllocationManagerTest, AStepGrowsOntoAnotherNodeOfItsJob) {
  proto::RpcRequest rpc = batch_job(4);
  rpc.mutable_submit()->mutable_job()->mutable_request()->set_min_nodes(2);
  rpc.mutable_submit()->mutable_job()->mutable_request()->set_max_nodes(2);
  submit(rpc);
  request_step(first, 1, 1);
  EXPECT_EQ(grow(first, "n2", 1), "0");
  request_step(second, 1, 1, [](auto& step) { step.set_overlaps(true); });
  EXPECT_EQ(grow(second, "n2", 1), "0-1");
  const proto::StepGrant grant = request_step(third, 1, 2).grant();
  EXPECT_EQ(cpus_of(grant.nodes().at(0)), "1");
  EXPECT_EQ(cpus_of(grant.nodes().at(1)), "1");
}

TEST_F(AllocationManagerTest, WhatALostClientHeldEnds) {
  proto::RpcRequest rpc = allocation(2);
  EXPECT_TRUE(call(rpc, first).has_started());
  request_step(second, 1, 1);
  request_step(third, 1, 1);
  controller->on_disconnect(second, {});
  controller->on_disconnect(first, {});
  run();
  EXPECT_EQ(client::describe(take_response(third).revoked()),
            "job 1 was given up: the command that held it went away");
  std::vector<JobResult::Reason> reasons;
  for (const auto& step : database->ended_steps_of(JobId{1}))
    reasons.push_back(step.result().reason());
  EXPECT_THAT(reasons, ElementsAre(JobResult::LAUNCHER_LOST, JobResult::JOB_ENDED));
}

TEST_F(AllocationManagerTest, AfterARestartOnlyClientsThatReturnKeepWhatTheyHeld) {
  proto::RpcRequest returning = allocation(2);
  proto::RpcRequest lost = allocation(1);
  call(returning, user);
  call(lost, third);
  request_step(first, 1, 1);
  request_step(second, 1, 1);
  restart();
  EXPECT_TRUE(call(returning, user).has_started());
  EXPECT_EQ(request_step(second, 1, 1).grant().credential().step(), 1U);
  run(20s);
  EXPECT_THAT(states(1, 2), ElementsAre("running", "cancelled"));
  const auto running = database->load().running_steps;
  ASSERT_EQ(running.size(), 1U);
  EXPECT_EQ(running[0].second.number(), 1U);
}

TEST_F(AllocationManagerTest, AClientThatIsCutOffKeepsWhatItHeldUntilSlurmdTimeout) {
  proto::RpcRequest returning = allocation(2);
  proto::RpcRequest lost = allocation(1);
  call(returning, first);
  call(lost, second);
  for (const ClientId client : {first, second})
    controller->on_disconnect(client, {"it was silent", ErrorCode::timed_out});
  run(299s);
  EXPECT_THAT(states(1, 2), ElementsAre("running", "running"));
  EXPECT_TRUE(call(returning, third).has_started());
  run(1s);
  EXPECT_THAT(states(1, 2), ElementsAre("running", "cancelled"));
}

TEST_F(AllocationManagerTest, ALauncherIsToldOfASilentNodeAndANewStepWaitsForIt) {
  submit(batch_job(2));
  request_step(first, 1, 1);
  cut_off(n1);
  run();
  const std::string notice = "no answer comes from n1, and job 1 is given up if that lasts 5m";
  EXPECT_EQ(take_response(first).notice(), notice);
  EXPECT_FALSE(request_step(second, 1, 1).has_grant());
  run(1s);
  EXPECT_EQ(take_response(second).notice(), notice);
  register_daemon(n1);
  run();
  EXPECT_TRUE(take_response(second).has_grant());
}

TEST_F(AllocationManagerTest, WaitingStepsStartInOrderAndASmallOnePassesALargeOne) {
  submit(batch_job(2));
  request_step(first, 1, 1);
  request_step(second, 1, 1);
  const std::array waiting{ClientId{20}, ClientId{21}, ClientId{22}};
  for (const ClientId client : waiting) request_step(client, 1, client == waiting[0] ? 2 : 1);
  const auto granted_after = [&](ClientId ended) {
    complete_step(ended, 1, make_result(JobResult::SUCCEEDED));
    std::vector<ClientId> granted;
    for (const ClientId client : waiting) {
      if (take_response(client).has_grant()) granted.push_back(client);
    }
    return granted;
  };
  EXPECT_THAT(granted_after(first), ElementsAre(waiting[1]));
  EXPECT_THAT(granted_after(second), ElementsAre(waiting[2]));
  EXPECT_THAT(granted_after(waiting[1]), ElementsAre());
  EXPECT_THAT(granted_after(waiting[2]), ElementsAre(waiting[0]));
}

TEST_F(AllocationManagerTest, AWaitingStepIsToldOfOnlyAFewOthers) {
  submit(batch_job(7));
  for (std::uint64_t i = 20; i < 27; ++i) request_step(ClientId{i}, 1, 1);
  request_step(first, 1, 1);
  run(1s);
  EXPECT_THAT(take_response(first).notice(), HasSubstr("by 1.0, 1.1, 1.2, 1.3, 1.4 and others."));
}

TEST_F(AllocationManagerTest, RunningStepsAreStoredApartButListedWithTheirJob) {
  submit(batch_job(2));
  request_step(first, 1, 1);
  request_step(second, 1, 1);
  restart();
  EXPECT_EQ(stored(1).steps_size(), 0);
  proto::RpcRequest list;
  list.mutable_list_jobs();
  EXPECT_EQ(call(list).listing().jobs(0).job().steps_size(), 2);
  end_script(1, 0);
  EXPECT_TRUE(database->load().running_steps.empty());
}

TEST_F(AllocationManagerTest, TheStepsInARecordOfAnOlderFormatGoOn) {
  submit(batch_job(2));
  proto::Job old = stored(1);
  JobStep& step = *old.add_steps();
  step.set_token(std::to_string(number(first)));
  step.set_holds_cpus(true);
  *step.mutable_nodes() = old.nodes();
  old.set_next_step(1);
  ASSERT_TRUE(database->save({.jobs = {old}}));
  restart();
  restart();
  EXPECT_EQ(stored(1).steps_size(), 0);
  EXPECT_FALSE(request_step(second, 1, 1).has_grant());
  complete_step(first, 1, make_result(JobResult::SUCCEEDED));
  EXPECT_EQ(take_response(second).grant().credential().step(), 1U);
}

TEST_F(AllocationManagerTest, ALaunchersNewConnectionReplacesItsOldOne) {
  submit(batch_job(1));
  request_step(first, 1, 1);
  request_step(second, 1, 1);
  request_step(third, 1, 1, [](auto& step) { step.set_token(std::to_string(number(second))); });
  complete_step(first, 1, make_result(JobResult::SUCCEEDED));
  EXPECT_TRUE(take_response(third).has_grant());
  controller->on_disconnect(second, {});
  run();
  EXPECT_EQ(database->load().running_steps.size(), 1U);
}

TEST_F(AllocationManagerTest, AStepOfAClientThatIsAwayIsTriedOnlyWhenItComes) {
  submit(batch_job(1));
  request_step(first, 1, 1);
  request_step(second, 1, 1);
  controller->set_away(second, true);
  complete_step(first, 1, make_result(JobResult::SUCCEEDED));
  EXPECT_FALSE(take_response(second).has_grant());
  controller->set_away(second, false);
  run();
  EXPECT_TRUE(take_response(second).has_grant());
}

TEST_F(AllocationManagerTest, AClientThatStaysAwayLosesItsWaitingJobButNotYetItsRunningOne) {
  for (const ClientId client : {first, second, third}) {
    proto::RpcRequest rpc = allocation(8);
    call(rpc, client);
    controller->set_away(client, true);
  }
  for (const ClientId client : {second, third})
    controller->on_disconnect(client, {"it did not come back", ErrorCode::timed_out});
  run();
  EXPECT_THAT(states(1, 3), ElementsAre("running", "running", "cancelled"));
}

TEST_F(AllocationManagerTest, SignalsAndCancellationsReachOnlyTheStepNamed) {
  submit(batch_job(2));
  request_step(first, 1, 1);
  request_step(second, 1, 1);
  proto::RpcRequest cancel;
  cancel.mutable_cancel()->add_jobs("1.1");
  proto::RpcRequest signal = cancel;
  signal.mutable_cancel()->mutable_signal()->set_number(SIGUSR2);
  call(signal);
  EXPECT_EQ(take_response(second).signal(), SIGUSR2);
  call(cancel);
  EXPECT_EQ(client::describe(take_response(second).revoked()),
            "step 1.1 was cancelled by alice@login");
  EXPECT_EQ(take_response(first).kind_case(), proto::RpcResponse::KIND_NOT_SET);
}

}  // namespace
}  // namespace ramify::controller
