#include "test/launcher/controller_fixture.h"

namespace ramify::controller {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;
using NodeManagerTest = ControllerFixture;

TEST_F(NodeManagerTest, ALostDaemonFailsItsJobsAndIsStartedAgain) {
  submit(batch_job(8, "1-2"));
  nodes->on_disconnect(ClientId{0}, "it was silent");
  run();
  EXPECT_EQ(ending_of(1), "job 1_1 lost node n1: its daemon is gone: it was silent");
  EXPECT_THAT(states(2, 1), ElementsAre("running"));
  EXPECT_THAT(started_daemons, IsEmpty());
  run(15s);
  EXPECT_THAT(started_daemons, ElementsAre("n1"));
  EXPECT_EQ(inventory.fold(nodes->awaited()), "n1");

  proto::DaemonStartResult failure;
  failure.set_node("n1");
  failure.set_error("ssh failed");
  nodes->on_start_result(std::nullopt, failure);
  EXPECT_EQ(manager->node_table().outage(NodeId{0}).value().reason, "ssh failed");
  EXPECT_TRUE(nodes->awaited().empty());
}

TEST_F(NodeManagerTest, AReturningNodeTakesNoJobUntilItHasEndedItsOldOnes) {
  submit(batch_job(8));
  nodes->on_disconnect(ClientId{0}, "it was silent");
  run();
  register_daemon(NodeId{0});
  EXPECT_EQ(manager->node_table().outage(NodeId{0}).value().state, "returning");
  run();
  EXPECT_FALSE(manager->node_table().outage(NodeId{0}));
  EXPECT_THAT(node_jobs[NodeId{0}], IsEmpty());
}

TEST_F(NodeManagerTest, ARestartedControllerStartsNothingUntilEachNodeHasReportedOrIsLost) {
  submit(batch_job(8));
  restart(false);
  register_daemon(NodeId{1});
  submit(batch_job(1));
  run(19s);
  EXPECT_THAT(states(1, 2), ElementsAre("running", "pending"));
  EXPECT_THAT(started_daemons, ElementsAre("n1"));
  run(1s);
  EXPECT_THAT(states(1, 2), ElementsAre("node_fail", "running"));
}

TEST_F(NodeManagerTest, ANewDaemonHasLostTheJobsOfTheOldOne) {
  submit(batch_job(1));
  restart(false);
  register_daemon(NodeId{0}, "second");
  run();
  EXPECT_EQ(ending_of(1), "job 1 lost node n1: its daemon was started anew");
}

TEST_F(NodeManagerTest, StopsTheDaemonOfAnUnknownNodeAndAllAtShutdown) {
  proto::NodeRegistration unknown;
  unknown.set_node("n3");
  nodes->on_registration(ClientId{7}, unknown, {});
  EXPECT_FALSE(nodes->node_of(ClientId{7}));
  nodes->stop_daemons();
  run();
  EXPECT_THAT(stopped_daemons, ElementsAre(ClientId{7}, ClientId{0}, ClientId{1}));
}

}  // namespace
}  // namespace ramify::controller
