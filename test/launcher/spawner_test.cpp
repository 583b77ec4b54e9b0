#include "launcher/step/spawner.h"

#include "launcher/spec/plan.h"
#include "test/support.h"

namespace ramify::pmi {
namespace {

using namespace std::chrono_literals;
using proto::LauncherReply;

// A step of one rank on host a.
class SpawnTest : public testing::Test {
 protected:
  struct Wanted {
    std::uint32_t ranks;
    std::string hosts;
  };

  static World first_world() {
    return {.id = "job",
            .layout = block_layout({1}),
            .program_ends = {1},
            .name_space = "secret",
            .host_names = {"a"}};
  }

  void ask(const std::vector<Wanted>& programs) {
    proto::LauncherRequest rpc;
    rpc.mutable_caller()->set_name_space("secret");
    for (const auto& [ranks, hosts] : programs) {
      auto& program = *rpc.mutable_spawn()->add_programs();
      program.add_command("child");
      program.set_ranks(ranks);
      program.set_hosts(hosts);
    }
    answer.reset();
    spawner.spawn(rpc, [this](LauncherReply outcome) { answer = std::move(outcome); }, now);
  }

  // Each new rank's host, or why there are none.
  std::string result() {
    spawner.on_tree_linked(now);
    if (!answer) return "waiting";
    if (answer->kind() != LauncherReply::DONE) return answer->reason();
    const World world = World::decode(answer->world());
    std::string hosts;
    for (const Rank rank : world.all_ranks().members())
      hosts += worlds.host_of(world.in_step(rank));
    return hosts;
  }

  std::string spawn(const std::vector<Wanted>& programs) {
    ask(programs);
    return result();
  }

  void end_spawned_ranks() {
    running = HostSet({0, 1});
    spawner.update(now);
  }

  spec::JobSpec step{.tasks = {.programs = {{.command = {"parent"}, .ranks = 1}}}};
  spec::Allocation allocation{.nodes = {{"a", 2}, {"b", 2}, {"c", 3}}};
  spec::InvocationContext caller{.host_name = "login"};
  step::Worlds worlds{first_world()};
  TimePoint now{1h};
  HostSet running{{0, 1}};
  std::vector<step::CpuCounts> requests;
  proto::LaunchPlan last_plan;
  std::vector<Range> removed;
  std::optional<LauncherReply> answer;
  step::Spawner spawner{
      step,
      allocation,
      caller,
      worlds,
      {.add_world =
           [this](const proto::LaunchPlan& plan) {
             last_plan = plan;
             running.insert(World::decode(plan.world()).hosts_in_step());
           },
       .remove_world = [this](Range hosts) { removed.push_back(hosts); },
       .hosts_before = [this](overlay::SubtreeState) { return running; },
       .request_cpus = [this](const step::CpuCounts& wanted) { requests.push_back(wanted); }}};
};

TEST_F(SpawnTest, FreeSlotsAreTakenInOrder) {
  EXPECT_EQ(spawn({{2}}), "ab");
  EXPECT_EQ(spawn({{3}}), "bcc");
  EXPECT_EQ(worlds.describe(Rank{0}), "rank 0 on a");
  EXPECT_EQ(worlds.describe(Rank{4}), "rank 4 on c (rank 1 of spawn 2)");
}

TEST_F(SpawnTest, ProgramsThatNameTheirHostsChooseFirst) {
  EXPECT_EQ(spawn({{2}, {1, "A.example.org"}, {1, "c"}}), "bbac");
}

TEST_F(SpawnTest, HostsWithNoStatedSlotsShareTheSurplus) {
  allocation.nodes = {{"a"}, {"b"}, {"c", 1}};
  EXPECT_EQ(spawn({{4}}), "abbc");
}

TEST_F(SpawnTest, WhatCanNeverFitIsRefusedAtOnce) {
  EXPECT_THAT(spawn({{7}}), HasSubstr("7 ranks to spawn, but 6 slots free"));
  EXPECT_THAT(spawn({{1, "d"}}), HasSubstr("'d' is not among the step's hosts"));
  EXPECT_THAT(spawn({{0}}), HasSubstr("no ranks"));
  EXPECT_THAT(spawn({{4'000'000'000}, {4'000'000'000}}), HasSubstr("ranks in all"));
}

TEST_F(SpawnTest, ASpawnWaitsAWhileForAnotherToEnd) {
  EXPECT_EQ(spawn({{6}}), "abbccc");
  EXPECT_EQ(spawn({{6}}), "waiting");
  end_spawned_ranks();
  EXPECT_EQ(result(), "abbccc");

  EXPECT_EQ(spawn({{1}}), "waiting");
  now = spawner.deadline().value();
  spawner.update(now);
  EXPECT_THAT(result(), HasSubstr("0 slots free"));
}

TEST_F(SpawnTest, OnlyTheLatestEndedWorldsKeepTheirAgents) {
  for (std::size_t i = 0; i < step::Spawner::ended_worlds_kept + 2; ++i) {
    ASSERT_EQ(spawn({{1}}), "a");
    end_spawned_ranks();
  }
  EXPECT_THAT(removed, ElementsAre(Range{1, 2}, Range{2, 3}));
  EXPECT_EQ(spawner.describe(worlds[2].name_space).kind(), LauncherReply::NOT_FOUND);
  EXPECT_EQ(spawner.describe(worlds[3].name_space).kind(), LauncherReply::DONE);
}

// The nodes are a job's, with two CPUs for each slot.
class SpawnInJobTest : public SpawnTest {
 protected:
  SpawnInJobTest() {
    for (spec::Node& node : allocation.nodes) {
      node.endpoint.emplace().set_node(node.name);
      store_ranges(CpuSet({0, 2 * *node.slots}), *node.resources.mutable_cpus());
    }
  }

  void grant(const std::map<std::string, Range>& cpus) {
    step::HeldResources held;
    for (const auto& [node, range] : cpus) store_ranges(CpuSet(range), *held[node].mutable_cpus());
    spawner.on_granted(held, now);
  }
};

TEST_F(SpawnInJobTest, RanksGetOnlyCpusThatTheControllerGranted) {
  EXPECT_EQ(spawn({{2}}), "waiting");
  EXPECT_EQ(requests.back(), (step::CpuCounts{{"a", 4}, {"b", 2}}));
  grant({{"a", {0, 2}}, {"b", {2, 4}}});  // Another step has the rest of both.
  EXPECT_EQ(requests.back(), (step::CpuCounts{{"b", 4}}));
  grant({{"b", {2, 4}}});
  EXPECT_EQ(requests.back(), (step::CpuCounts{{"c", 2}}));
  grant({{"c", {4, 6}}});
  EXPECT_EQ(result(), "bc");
  EXPECT_THAT(spec::host_in(last_plan, HostId{1}).resources().cpus(), ElementsAre(2, 4));
  EXPECT_THAT(spec::host_in(last_plan, HostId{2}).resources().cpus(), ElementsAre(4, 6));
}

TEST_F(SpawnInJobTest, ASpawnIsRefusedUntilTheOtherStepHasEnded) {
  step.resources.request.set_oversubscribe(true);
  ask({{1, "b"}});
  grant({{"b", {}}});
  EXPECT_THAT(result(), HasSubstr("Other steps of the job hold some of its CPUs"));
  ask({{1, "b"}});
  grant({{"b", {0, 2}}});
  EXPECT_EQ(result(), "b");

  end_spawned_ranks();
  EXPECT_EQ(spawn({{1, "b"}}), "b");
  EXPECT_EQ(requests.size(), 2U) << "the step keeps the CPUs that it got";
}

}  // namespace
}  // namespace ramify::pmi
