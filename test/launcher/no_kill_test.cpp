// Jobs that outlive their nodes, and what the log keeps of a step's restarts.

#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

class NoKillTest : public ControllerFixture {
 protected:
  static constexpr ClientId launcher{1};

  // It takes all of both nodes.
  static proto::RpcRequest no_kill_job() {
    proto::RpcRequest rpc = batch_job(16);
    proto::Job& job = *rpc.mutable_submit()->mutable_job();
    job.mutable_request()->set_max_nodes(2);
    job.set_outlives_nodes(true);
    return rpc;
  }

  void give_up(NodeId node) {
    cut_off(node);
    run(inventory.settings().slurmd_timeout + 1s);
  }

  std::vector<std::string> log_lines_with(std::string_view word) {
    std::vector<std::string> lines;
    for (const LogEntry& event : database->events_of(JobId{1})) {
      if (event.text.find(word) != npos) lines.push_back(event.text);
    }
    return lines;
  }

  void report_restarts(std::uint32_t first, std::uint32_t last) {
    proto::RpcRequest rpc;
    proto::StepRestarts& report = *rpc.mutable_step_restarts();
    report.set_job(1);
    report.set_step_token(std::to_string(number(launcher)));
    for (std::uint32_t attempt = first; attempt <= last; ++attempt) {
      report.add_restarts()->set_attempt(attempt);
      report.mutable_restarts()->rbegin()->set_cause("rank 3 died\nTry this");
    }
    EXPECT_TRUE(call(rpc).has_restarts_logged());
  }
};

TEST_F(NoKillTest, AJobAndItsStepGoOnWithoutALostNode) {
  submit(no_kill_job());
  ASSERT_EQ(request_step(launcher, 1, 16).grant().nodes_size(), 2);
  give_up(n2);
  EXPECT_FALSE(take_response(launcher).has_revoked());
  restart();
  EXPECT_THAT(states(1, 1), ElementsAre("running"));
  EXPECT_EQ(client::hosts_of(stored(1).nodes()), "n1");
  EXPECT_THAT(log_lines_with("lost node n2"), ElementsAre(HasSubstr("It goes on with n1")));

  complete_step(launcher, 1, make_result(JobResult::SUCCEEDED));
  EXPECT_EQ(client::hosts_of(request_step(ClientId{2}, 1, 0).grant().nodes()), "n1");
  end_script(1, 0);
  EXPECT_THAT(states(1, 1), ElementsAre("completed"));
  EXPECT_EQ(client::hosts_of(stored(1).nodes()), "n[1-2]");
}

TEST_F(NoKillTest, ANodeThatReturnsIsCleanedAndServesOtherJobs) {
  submit(no_kill_job());
  give_up(n2);
  register_daemon(n2);
  run();
  EXPECT_THAT(daemons.at(n2).jobs, IsEmpty());
  submit(batch_job(8));
  EXPECT_THAT(states(1, 2), ElementsAre("running", "running"));
  EXPECT_EQ(client::hosts_of(stored(1).nodes()), "n1");
}

TEST_F(NoKillTest, ANodeThatHasEndedItsOwnPartIsLost) {
  submit(no_kill_job());
  daemons.at(n2).end(1, make_result(JobResult::NODE_LOST, {.name = "n2", .detail = "cut off"}));
  run();
  EXPECT_THAT(log_lines_with("lost"), ElementsAre("lost node n2: cut off. It goes on with n1"));
  EXPECT_THAT(daemons.at(n2).jobs, IsEmpty());
}

TEST_F(NoKillTest, AStepThatWaitsForASilentNodeInheritsWhatIsLeft) {
  submit(no_kill_job());
  cut_off(n2);
  const auto inherit = [](proto::StepRequest& step) {
    step.mutable_request()->set_min_nodes(2);
    step.mutable_request()->set_max_nodes(2);
    step.set_inherits_nodes(true);
    step.set_inherits_ranks(true);
  };
  EXPECT_FALSE(request_step(launcher, 1, 16, inherit).has_grant());
  run(inventory.settings().slurmd_timeout + 1s);
  const proto::StepGrant grant = take_response(launcher).grant();
  ASSERT_EQ(grant.nodes_size(), 1);
  EXPECT_EQ(grant.nodes(0).ranks(), 8U);
}

TEST_F(NoKillTest, AJobEndsWithTheNodeOfItsScript) {
  submit(no_kill_job());
  give_up(n1);
  EXPECT_THAT(states(1, 1), ElementsAre("node_fail"));
}

TEST_F(NoKillTest, AnAllocationEndsWithItsLastNode) {
  proto::RpcRequest rpc = no_kill_job();
  rpc.mutable_submit()->mutable_job()->set_is_batch(false);
  ASSERT_TRUE(call(rpc).has_started());
  give_up(n1);
  EXPECT_THAT(states(1, 1), ElementsAre("running"));
  give_up(n2);
  EXPECT_THAT(ending_of(1), HasSubstr("lost node n2"));
}

TEST_F(NoKillTest, TheLogHasEachRestartOnceAndFewOfVeryMany) {
  submit(no_kill_job());
  request_step(launcher, 1, 1);
  report_restarts(1, 1);
  restart();
  report_restarts(1, 2);
  EXPECT_THAT(log_lines_with("restarts"),
              ElementsAre("restarts, attempt 1: rank 3 died", "restarts, attempt 2: rank 3 died"));
  report_restarts(3, 1000);
  EXPECT_THAT(log_lines_with("restarts"), SizeIs(103));
}

}  // namespace
}  // namespace ramify::controller
