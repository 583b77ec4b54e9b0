// What the controller makes of the usage, the results and the times that nodes report.

#include "launcher/client/job_usage.h"
#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;

class UsageReports : public ControllerFixture {
 protected:
  static constexpr ClientId srun{1};

  UsageReports() {
    submit(batch_job(2));
    request_step(srun, 1, 1);
  }

  proto::NodeJobStatus& status() { return daemons.at(n1).jobs.at(1); }
  void report() {
    daemons.at(n1).state.on_job_status(status());
    run();
  }
  // The job has only its step 0.
  void use(std::uint64_t bytes, bool has_ended) {
    status().clear_running_steps();
    proto::StepReport& step =
        has_ended ? *status().add_ended_steps() : *status().add_running_steps();
    step.mutable_usage()->set_memory(bytes);
    step.mutable_usage()->set_is_partial(!has_ended);
    *status().mutable_usage() = step.usage();
    report();
  }
  void hand_over_success(Duration after) {
    proto::StepReport& step = *status().add_ended_steps();
    step.set_serial(1);
    step.set_token(std::to_string(number(srun)));
    *step.mutable_result() = make_result(JobResult::SUCCEEDED);
    step.set_ended_after_ms(after.count());
    report();
  }
  void end_script_after(Duration time) {
    status().set_clean_after_ms(time.count());
    end_script(1, 0);
  }

  JobStep listed_step() {
    proto::RpcRequest rpc;
    rpc.mutable_list_jobs()->add_jobs("1");
    rpc.mutable_list_jobs()->set_with_steps(true);
    const proto::Listing::Entry entry = call(rpc).listing().jobs(0);
    return entry.ended_steps().empty() ? entry.job().steps(0) : entry.ended_steps(0);
  }
  std::uint64_t step_memory() { return listed_step().nodes(0).usage().memory(); }
  Duration run_time() { return Duration(stored(1).ended() - stored(1).started()); }
};

TEST_F(UsageReports, AStepsUsageMayComeAfterItsEndAndMoreThanOnce) {
  use(100, false);
  EXPECT_EQ(step_memory(), 100);
  complete_step(srun, 1, make_result(JobResult::SUCCEEDED));
  EXPECT_EQ(step_memory(), 100);
  use(200, true);
  restart();
  EXPECT_EQ(step_memory(), 200);
  end_script(1, 0);
  EXPECT_EQ(step_memory(), 200);
  EXPECT_EQ(client::usage_of(stored(1)).peak_memory, 200);
}

TEST_F(UsageReports, ALaterStepDoesNotInheritTheJobsUsage) {
  use(100, false);
  EXPECT_FALSE(request_step(ClientId{2}, 1, 1).grant().nodes(0).has_usage());
}

TEST_F(UsageReports, AJobThatEndedInAnOutageHasItsTrueEnd) {
  cut_off(n1);
  run(10s);
  hand_over_success(8s);
  end_script_after(10s);
  run(100s);
  register_daemon(n1);
  run();
  EXPECT_EQ(run_time(), 10s);
  EXPECT_EQ(listed_step().result().reason(), JobResult::SUCCEEDED);
  EXPECT_EQ(listed_step().ended() - stored(1).started(), 8000);
}

TEST_F(UsageReports, ALostNodeLeavesWhatWasKnownAndCorrectsItOnReturning) {
  use(100, false);
  cut_off(n1);
  use(200, true);
  hand_over_success(8s);
  run(10s);
  end_script_after(10s);
  run(1h);
  EXPECT_EQ(state_of(stored(1)), "node_fail");
  EXPECT_EQ(step_memory(), 100);
  EXPECT_EQ(client::usage_of(stored(1)).peak_memory, 100);
  EXPECT_TRUE(client::usage_of(stored(1)).is_partial);

  register_daemon(n1);
  run();
  EXPECT_EQ(state_of(stored(1)), "completed");
  EXPECT_EQ(run_time(), 10s);
  EXPECT_EQ(step_memory(), 200);
  EXPECT_EQ(listed_step().result().reason(), JobResult::SUCCEEDED);
  EXPECT_EQ(client::usage_of(stored(1)).peak_memory, 200);
  EXPECT_FALSE(client::usage_of(stored(1)).is_partial);
}

TEST_F(UsageReports, AResultThatWasHandedOverFreesTheStepsCpus) {
  EXPECT_FALSE(request_step(ClientId{2}, 1, 2).has_grant());
  hand_over_success(0s);
  EXPECT_TRUE(take_response(ClientId{2}).has_grant());
}

TEST_F(UsageReports, NoEndLiesInTheFuture) {
  run(10s);
  end_script_after(Duration::max());
  EXPECT_EQ(run_time(), 10s);
}

TEST_F(UsageReports, ACommandThatHandedOverItsResultWasNotLost) {
  proto::RpcRequest rpc = batch_job(1);
  rpc.mutable_submit()->mutable_job()->set_is_batch(false);
  const proto::RpcResponse started = call(rpc, ClientId{2});
  ASSERT_TRUE(started.has_first_node());
  const NodeId node = *inventory.find(started.started().nodes(0).name());
  cut_off(node);
  daemons.at(node).jobs.at(2).set_result_is_clients(true);
  daemons.at(node).end(2, make_result(JobResult::SUCCEEDED));
  controller->on_disconnect(ClientId{2}, {"the connection was reset"});
  register_daemon(node);
  run();
  EXPECT_EQ(state_of(stored(2)), "completed");
}

}  // namespace
}  // namespace ramify::controller
