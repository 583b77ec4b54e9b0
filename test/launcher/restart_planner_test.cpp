#include "launcher/step/restart_planner.h"

#include "test/support.h"

namespace ramify::step {
namespace {

class RestartPlannerTest : public testing::Test {
 protected:
  RestartPlannerTest() {
    job_spec.tasks.programs = {{.command = {"solver"}}};
    job_spec.policy.restart = {.restarts = 9, .final_statuses = {64}};
  }

  RestartPlanner plan() const {
    return {job_spec, allocation, spec::place_ranks(job_spec, allocation).value()};
  }

  void allow_fewer_hosts() {
    job_spec.resources.request.set_min_nodes(2);
    job_spec.resources.request.set_max_nodes(3);
  }

  spec::JobSpec job_spec;
  spec::Allocation allocation{.nodes = {{"n1", 2}, {"n2", 2}, {"n3", 2}}};
};

TEST_F(RestartPlannerTest, SomeEndingsAreFinal) {
  using enum EndReason;
  const RestartPlanner planner = plan();
  for (const EndReason reason : {timed_out, interrupted, revoked, io_error})
    EXPECT_FALSE(planner.wants_restart({.status = 1, .reason = reason})) << name_of(reason);
  for (const EndReason reason : {exited, signaled, aborted, hung, host_lost, out_of_memory})
    EXPECT_TRUE(planner.wants_restart({.status = 1, .reason = reason})) << name_of(reason);
  EXPECT_FALSE(planner.wants_restart({.status = 64, .reason = aborted}));
}

TEST_F(RestartPlannerTest, NoHostIsBlamedForAnAttemptThatLostAnother) {
  allocation.spares = {{"s1", 2}, {"s2", 2}};
  RestartPlanner planner = plan();
  planner.on_host_lost("n2");
  ASSERT_TRUE(planner.plan_restart("n1"));
  ASSERT_TRUE(planner.plan_restart("n1"));
  EXPECT_THAT(planner.placement().hosts, ElementsAre("n1", "s1", "n3"));
  ASSERT_TRUE(planner.plan_restart("n1"));
  EXPECT_THAT(planner.placement().hosts, ElementsAre("s2", "s1", "n3"));
}

TEST_F(RestartPlannerTest, ASpareThatIsLostOrTooSmallIsPassedOver) {
  allocation.spares = {{"lost", 2}, {"small", 1}, {"s3", 4}};
  job_spec.tasks.placement_variables = [](const spec::Placement& placement) {
    return std::vector{"FIRST=" + placement.hosts.front()};
  };
  RestartPlanner planner = plan();
  planner.on_host_lost("lost");
  planner.on_host_lost("n1");
  ASSERT_TRUE(planner.plan_restart("n1"));
  EXPECT_THAT(planner.placement().layout.counts(), ElementsAre(2, 2, 2));
  EXPECT_THAT(planner.allocation().variables, ElementsAre("FIRST=s3"));
}

TEST_F(RestartPlannerTest, ItGoesOnWithFewerHostsDownToTheMinimum) {
  allow_fewer_hosts();
  RestartPlanner planner = plan();
  planner.on_host_lost("n1");
  ASSERT_TRUE(planner.plan_restart("n1"));
  EXPECT_THAT(planner.placement().layout.counts(), ElementsAre(2, 2));
  planner.on_host_lost("n3");
  EXPECT_FALSE(planner.plan_restart("n3"));
}

TEST_F(RestartPlannerTest, ANumberOfRanksThatWasAskedForIsKeptIfItFits) {
  allow_fewer_hosts();
  job_spec.tasks.programs.front().ranks = 6;
  allocation.spawn_nodes = {{"n1"}, {"n2"}, {"n3"}};
  RestartPlanner planner = plan();
  planner.on_host_lost("n2");
  ASSERT_TRUE(planner.plan_restart("n2"));
  EXPECT_THAT(planner.placement().layout.counts(), ElementsAre(3, 3));
}

}  // namespace
}  // namespace ramify::step
