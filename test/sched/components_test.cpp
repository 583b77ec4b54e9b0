#include "test/sched/clusters.h"

namespace ramify::sched {
namespace {

constexpr const char* mixed_nodes = "NodeName=n1 CPUs=4 Feature=gpu\nNodeName=n[2-3] CPUs=4";

Result<JobId> submit_together(TestCluster& cluster, std::initializer_list<TestRequest> components) {
  Request joint;
  for (const TestRequest& each : components) *joint.add_components() = each.request();
  return cluster.try_submit_request(joint);
}

std::vector<std::string> hosts_by_component(const TestCluster& cluster, const Decision& decision) {
  std::vector<std::string> hosts;
  hosts.reserve(decision.by_component.size());
  for (const Placement& each : decision.by_component)
    hosts.push_back(hosts_in(cluster.inventory, each));
  return hosts;
}

TEST(Components, LeaveEachOtherTheNodesThatOnlyOneCanUse) {
  TestCluster cluster(mixed_nodes);
  ASSERT_TRUE(submit_together(cluster, {{.nodes = 2}, {.constraint = "gpu"}}));
  EXPECT_THAT(hosts_by_component(cluster, cluster.decisions().back()), ElementsAre("n[2-3]", "n1"));
}

TEST(Components, AreRefusedIfTheyCouldOnlyShareANode) {
  TestCluster cluster(mixed_nodes);
  const auto job = submit_together(cluster, {{.constraint = "gpu"}, {.constraint = "gpu"}});
  ASSERT_FALSE(job);
  EXPECT_THAT(job.error().message, testing::HasSubstr("give each component nodes of its own"));
}

TEST(Components, AWaitIsExplainedByTheJobsInTheWay) {
  TestCluster cluster(mixed_nodes);
  const JobId running = cluster.run({{NodeId{0}, 1, {.cores = 1}}}, TestCluster::now + 1h);
  ASSERT_TRUE(submit_together(cluster, {{.nodes = 2}, {.constraint = "gpu", .exclusive = true}}));
  EXPECT_EQ(cluster.explain_last().decision.reason, Reason::resources);
  EXPECT_THAT(cluster.explain_last().running, ElementsAre(running));
  EXPECT_THAT(suggest(cluster.input, 0), IsEmpty());
}

TEST(Components, StartTogetherAndAreNotPutOffByBackfill) {
  TestCluster cluster(mixed_nodes);
  cluster.run("n1", TestCluster::now + 1h);
  ASSERT_TRUE(submit_together(
      cluster, {{.nodes = 2, .exclusive = true, .time = 5h}, {.constraint = "gpu", .time = 2h}}));
  cluster.submit({.time = 2h});
  cluster.submit({.time = 30min});
  const std::vector<Decision> decisions = cluster.decisions();
  EXPECT_EQ(decisions[0].reason, Reason::resources);
  EXPECT_EQ(decisions[0].start, TestCluster::now + 1h);
  EXPECT_EQ(decisions[0].end, TestCluster::now + 3h);
  EXPECT_THAT(hosts_by_component(cluster, decisions[0]), ElementsAre("n[2-3]", "n1"));
  EXPECT_EQ(decisions[1].reason, Reason::priority);
  EXPECT_EQ(decisions[2].reason, Reason::none);
}

}  // namespace
}  // namespace ramify::sched
