#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using NodeManagerTest = ControllerFixture;

TEST_F(NodeManagerTest, ADaemonThatIsKnownToBeGoneFailsItsJobsAtOnceAndIsStartedAgain) {
  submit(batch_job(8, "1-2"));
  controller->on_disconnect(daemons.at(n1).link.value(), {"the link closed"});
  run();
  EXPECT_THAT(states(1, 2), ElementsAre("running", "running"));
  EXPECT_THAT(probed_nodes, ElementsAre(n1));
  nodes->on_probe_refused(n1, 0);
  run();
  EXPECT_EQ(
      ending_of(1),
      "job 1_1 lost node n1: its daemon is gone: the link closed. How its script ended is unknown");
  EXPECT_THAT(states(2, 1), ElementsAre("running"));
  EXPECT_THAT(started_daemons, IsEmpty());
  run(15s);
  EXPECT_THAT(started_daemons, ElementsAre("n1"));
  EXPECT_EQ(inventory.fold(nodes->awaited()), "n1");

  proto::DaemonStartResult failure;
  failure.set_node("n1");
  failure.set_error("ssh failed");
  nodes->on_start_result(std::nullopt, failure);
  EXPECT_EQ(manager->node_table().outage(n1).value().reason, "ssh failed");
  EXPECT_TRUE(nodes->awaited().empty());
}

TEST_F(NodeManagerTest, AReturningNodeTakesNoJobUntilItHasEndedItsOldOnes) {
  submit(batch_job(8));
  cut_off(n1);
  run(301s);
  register_daemon(n1);
  EXPECT_EQ(manager->node_table().outage(n1).value().state, "returning");
  run();
  EXPECT_FALSE(manager->node_table().outage(n1));
  EXPECT_THAT(daemons.at(n1).jobs, IsEmpty());
  EXPECT_EQ(ending_of(1), "job 1 lost node n1: it was cut off from the controller");
}

TEST_F(NodeManagerTest, ARestartedControllerWaitsBrieflyForItsNodesAndThenCountsTheirSilence) {
  submit(batch_job(8));
  restart(false);
  register_daemon(n2);
  submit(batch_job(1));
  run(4s);
  EXPECT_THAT(states(1, 2), ElementsAre("running", "pending"));
  EXPECT_THAT(started_daemons, ElementsAre("n1"));
  run(300s);
  EXPECT_THAT(states(1, 2), ElementsAre("running", "running"));
  run(1s);
  EXPECT_THAT(states(1, 2), ElementsAre("node_fail", "running"));
}

TEST_F(NodeManagerTest, TimeInWhichTheControllerWasStoppedIsNotSilence) {
  submit(batch_job(1));
  cut_off(n1);
  run();
  now += 1h;
  run(10s);
  EXPECT_THAT(states(1, 1), ElementsAre("running"));
}

TEST_F(NodeManagerTest, ANewDaemonHasLostTheJobsOfTheOldOne) {
  submit(batch_job(1));
  restart(false);
  replace_daemon(n1);
  run();
  EXPECT_EQ(ending_of(1),
            "job 1 lost node n1: its daemon was started anew. How its script ended is unknown");
}

TEST_F(NodeManagerTest, ARegistrationFromAnOlderConnectionIsIgnored) {
  proto::RpcRequest delayed;
  delayed.mutable_registration()->set_node("n1");
  controller->on_request(ClientId{7}, delayed);
  EXPECT_FALSE(nodes->node_of(ClientId{7}));
  EXPECT_EQ(nodes->node_of(daemons.at(n1).link.value()), n1);
}

TEST_F(NodeManagerTest, StopsTheDaemonOfAnUnknownNodeAndAllAtShutdown) {
  proto::NodeRegistration unknown;
  unknown.set_node("n3");
  nodes->on_registration(ClientId{7}, unknown, {});
  EXPECT_FALSE(nodes->node_of(ClientId{7}));
  EXPECT_TRUE(take_response(ClientId{7}).command().has_shut_down());
  nodes->stop_daemons();
  run();
  for (const auto& [node, daemon] : daemons) EXPECT_TRUE(daemon.state.is_shutting_down());
}

TEST_F(NodeManagerTest, GoingDownDoesNotWaitForASilentNode) {
  submit(batch_job(1));
  cut_off(n1);
  controller->shut_down("alice");
  run();
  EXPECT_THAT(states(1, 1), ElementsAre("cancelled"));
}

}  // namespace
}  // namespace ramify::controller
