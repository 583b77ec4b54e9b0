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
            .layout = Layout::block(Counts{1}),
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
  std::vector<Range> pruned;
  std::optional<LauncherReply> answer;
  step::Spawner spawner{step,
                        allocation,
                        caller,
                        worlds,
                        {.add_world =
                             [this](const proto::LaunchPlan& plan) {
                               running.insert(World::decode(plan.world()).hosts_in_step());
                             },
                         .remove_world = [this](Range hosts) { pruned.push_back(hosts); },
                         .hosts_before = [this](overlay::SubtreeState) { return running; }}};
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
  EXPECT_THAT(pruned, ElementsAre(Range{1, 2}, Range{2, 3}));
  EXPECT_EQ(spawner.describe(worlds[2].name_space).kind(), LauncherReply::NOT_FOUND);
  EXPECT_EQ(spawner.describe(worlds[3].name_space).kind(), LauncherReply::DONE);
}

}  // namespace
}  // namespace ramify::pmi
