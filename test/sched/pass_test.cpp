#include "test/sched/clusters.h"

namespace ramify::sched {
namespace {

constexpr Time noon = TestCluster::now;

std::vector<std::string> changes_for_last(const TestCluster& cluster) {
  const std::vector<Suggestion> suggestions =
      suggest(cluster.input, cluster.input.queue.size() - 1);
  std::vector<std::string> changes(suggestions.size());
  std::ranges::transform(suggestions, changes.begin(), &Suggestion::change);
  return changes;
}

// The hosts on which the last job starts, or "waits".
std::string hosts_of_last(const TestCluster& cluster) {
  const Decision decision = cluster.decisions().back();
  return decision.reason == Reason::none ? hosts_in(cluster.inventory, decision.placement)
                                         : "waits";
}

TEST(Pass, GivesAReservedNodeToItsOwnJobWhateverWaitsAhead) {
  for (const Time end : {noon + 2h, never}) {
    for (const bool is_planned : {true, false}) {
      TestCluster cluster("NodeName=n[1-3] CPUs=4");
      cluster.reserve("class", "n3", noon - 1h, end);
      cluster.run("n[1-2]", noon + 1h);
      if (!is_planned) cluster.input.backfill_depth = 0;
      cluster.submit({.nodes = 2, .time = 5h});
      cluster.submit({.reservation = "class"});
      EXPECT_EQ(hosts_of_last(cluster), "n3");
    }
  }
}

TEST(Pass, ExplainsAWaitBesideAnIdleReservedNode) {
  TestCluster cluster("NodeName=n[1-3] CPUs=4");
  cluster.reserve("class", "n3", noon - 1h, never);
  const JobId running = cluster.run("n1", noon + 1h);
  cluster.submit({.nodes = 2, .time = 5h});
  const Explanation found = cluster.explain_last();
  EXPECT_EQ(found.decision.reason, Reason::reservation);
  EXPECT_EQ(found.decision.start, noon + 1h);
  EXPECT_EQ(hosts_in(cluster.inventory, found.decision.placement), "n[1-2]");
  EXPECT_THAT(found.reservations, ElementsAre(testing::Field(&Reservation::name, "class")));
  EXPECT_THAT(found.running, ElementsAre(running));
  EXPECT_EQ(format_filters(found.filters),
            "      3 in partition all\n"
            "      2 not reserved (1 removed)\n"
            "      1 with room now (1 removed)");
  EXPECT_THAT(changes_for_last(cluster), ElementsAre("with -N 1"));
}

TEST(Pass, HoldsNoNodeThatAWaitingJobCouldNeverUse) {
  const std::vector<TestRequest> aheads{{.constraint = "ib"},
                                        {.nodes = 2, .constraint = "[ib|eth]"},
                                        {.nodes = 2, .constraint = "ib*2"},
                                        {.nodes = 1, .ranks = 8},
                                        {.nodes = 2, .ranks = 13},
                                        {.cpus = 8},
                                        {.hosts = "n1"}};
  for (const bool is_planned : {true, false}) {
    for (const TestRequest& ahead : aheads) {
      TestCluster cluster("NodeName=n[1-2] CPUs=8 Feature=ib\nNodeName=idle CPUs=4 Feature=eth");
      cluster.run("n[1-2]", noon + 1h);
      if (!is_planned) cluster.input.backfill_depth = 0;
      cluster.submit(ahead);
      cluster.submit({.exclusive = true});
      EXPECT_EQ(hosts_of_last(cluster), "idle") << "case " << &ahead - aheads.data();
    }
  }
}

TEST(Pass, HoldsNothingOfAnAlternativeThatDrainingHasSpoilt) {
  TestCluster cluster("NodeName=a[1-2] Feature=a\nNodeName=b[1-2] Feature=b");
  cluster.run("a[1-2]", noon + 1h);
  cluster.drain("b1");
  cluster.input.backfill_depth = 0;
  cluster.submit({.nodes = 2, .constraint = "[a|b]"});
  cluster.submit({});
  EXPECT_EQ(hosts_of_last(cluster), "b2");
}

TEST(Pass, HoldsNothingForAJobThatWaitsForDrainedNodes) {
  TestCluster cluster("NodeName=n[1-2]");
  cluster.drain("n1");
  cluster.submit({.nodes = 2});
  const Explanation found = cluster.explain_last();
  EXPECT_EQ(found.decision.reason, Reason::unavailable_nodes);
  EXPECT_EQ(cluster.inventory.fold(found.unavailable), "n1");
  cluster.submit({});
  EXPECT_EQ(hosts_of_last(cluster), "n2");
}

TEST(Pass, BackfillsOnlyWhatEndsInTime) {
  TestCluster cluster("NodeName=n[1-2]");
  cluster.run("n1", noon + 10min);
  const JobId wide = cluster.submit({.nodes = 2, .time = 1h});
  cluster.submit({.time = 11min});
  const Explanation found = cluster.explain_last();
  EXPECT_EQ(found.decision.reason, Reason::priority);
  EXPECT_EQ(found.decision.start, noon + 70min);
  EXPECT_THAT(found.ahead, ElementsAre(wide));
  EXPECT_EQ(format_filters(found.filters),
            "      2 in partition all\n"
            "      1 with room now (1 removed)\n"
            "      0 not kept for a job ahead (1 removed)");
  EXPECT_THAT(changes_for_last(cluster), ElementsAre("with --time 9m", "with --priority 1"));

  cluster.submit({.time = 10min});
  EXPECT_EQ(hosts_of_last(cluster), "n2");
}

TEST(Pass, KeepsAPlanUnlessTheJobCanStartSooner) {
  TestCluster cluster("NodeName=n[1-2]");
  cluster.run("n[1-2]", noon + 1h);
  cluster.submit({});
  Decision plan = cluster.decisions().back();
  ASSERT_EQ(hosts_in(cluster.inventory, plan.placement), "n1");
  plan.placement.front().node = *cluster.inventory.find("n2");
  cluster.input.queue.back().previous = &plan;
  EXPECT_EQ(cluster.decisions().back().placement, plan.placement);

  cluster.input.running.clear();
  EXPECT_EQ(hosts_of_last(cluster), "n1");
  cluster.input.now = plan.start;
  EXPECT_EQ(hosts_of_last(cluster), "n2");
}

TEST(Pass, NamesTheRunningJobsEvenFarDownTheQueue) {
  TestCluster cluster("NodeName=n[1-2]");
  const JobId later = cluster.run("n1", never);
  const JobId sooner = cluster.run("n2", noon + 1h);
  cluster.input.backfill_depth = 0;
  cluster.submit({.hosts = "n[1-2]"});
  const Explanation found = cluster.explain_last();
  EXPECT_EQ(found.decision.reason, Reason::resources);
  EXPECT_THAT(found.running, ElementsAre(sooner, later));
  EXPECT_THAT(found.ahead, IsEmpty());
}

TEST(Pass, ForeseesNoStartBehindAJobWithNoLimit) {
  TestCluster cluster("NodeName=n1");
  cluster.run("n1", never);
  cluster.submit({});
  EXPECT_FALSE(is_foreseeable(cluster.decisions().back().start, noon));
}

TEST(Pass, KeepsToTheTimesOfAReservation) {
  TestCluster cluster("NodeName=n1");
  cluster.reserve("repair", "n1", noon + 1h, noon + 2h);
  cluster.submit({.reservation = "repair", .time = 5h});
  cluster.submit({.time = 61min});
  cluster.submit({.time = 60min});
  const std::vector<Decision> decisions = cluster.decisions();
  EXPECT_EQ(decisions[0].reason, Reason::reservation);
  EXPECT_EQ(std::pair(decisions[0].start, decisions[0].end), std::pair(noon + 1h, noon + 2h));
  EXPECT_EQ(decisions[1].reason, Reason::reservation);
  EXPECT_EQ(decisions[1].start, noon + 2h);
  EXPECT_EQ(decisions[2].reason, Reason::none);
}

TEST(Pass, ExplainsAJobWhoseReservationIsGone) {
  TestCluster cluster("NodeName=n[1-2]");
  cluster.reserve("class", "n2", noon, never);
  const JobId running = cluster.run("n2", never);
  cluster.submit({.reservation = "class"});
  cluster.input.reservations.clear();
  EXPECT_THAT(cluster.explain_last().running, ElementsAre(running));
}

TEST(Pass, NamesAJobThatGetsANodeFirstOnceItsReservationIsOver) {
  TestCluster cluster("NodeName=n1");
  cluster.reserve("repair", "n1", noon, noon + 1h);
  const JobId first = cluster.submit({.time = 1h});
  cluster.submit({.time = 5min});
  EXPECT_THAT(cluster.explain_last().ahead, ElementsAre(first));
}

TEST(Pass, ThrottlesAnArray) {
  TestCluster cluster("NodeName=n1 CPUs=8");
  for (int task = 0; task < 3; ++task) cluster.submit({});
  for (PendingJob& task : cluster.input.queue) task.array = JobId{1};
  cluster.input.throttles[JobId{1}] = 2;
  const std::vector<Decision> decisions = cluster.decisions();
  EXPECT_EQ(decisions[1].reason, Reason::none);
  EXPECT_EQ(decisions[2].reason, Reason::throttle);
}

TEST(Pass, SuggestsTheSmallestChangeFirst) {
  TestCluster cluster(
      "NodeName=n[1-3] CPUs=4 Feature=ib,new\nNodeName=n[4-7] CPUs=4 Feature=ib\n"
      "NodeName=m[1-3] CPUs=4 Feature=ib,new\n"
      "PartitionName=main Nodes=n[1-7]\nPartitionName=other Nodes=m[1-3]");
  cluster.run("n1", noon + 1h);
  cluster.submit({.ranks = 12, .constraint = "ib&new"});
  EXPECT_THAT(changes_for_last(cluster), ElementsAre("with -n 8", "with -C 'ib'", "with -p other"));
}

}  // namespace
}  // namespace ramify::sched
