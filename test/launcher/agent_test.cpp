#include <sys/wait.h>

#include <csignal>

#include "base/environment.h"
#include "launcher/agent/fence_tracker.h"
#include "launcher/agent/rank_environment.h"
#include "launcher/agent/rank_exit.h"
#include "launcher/agent/singleton_detector.h"
#include "test/pmi/fake_collective.h"
#include "test/support.h"

namespace ramify::agent {
namespace {

// Six ranks, two on n1 and four on n2. Ranks 0-3 run one program, and ranks 4-5 another.
class HostPlanTest : public testing::Test {
 protected:
  HostPlanTest() {
    launch.set_job_id("77");
    launch.add_programs()->add_command("ocean");
    launch.add_programs()->add_command("air");
  }

  HostPlan on(std::uint32_t host) {
    *launch.mutable_world() = world.encode();
    return {launch, HostId{host}};
  }

  pmi::World world{.id = "77",
                   .layout = block_layout({2, 4}),
                   .program_ends = {4, 6},
                   .name_space = "ramify-secret",
                   .host_names = {"n1", "n2"}};
  proto::LaunchPlan launch;
};

TEST_F(HostPlanTest, NumbersASpawnedWorldFromZeroAndReportsItAfterTheOthers) {
  world.first_rank = Rank{10};
  world.first_host = HostId{3};
  const HostPlan plan = on(4);
  EXPECT_EQ(plan.host_name(), "n2");
  EXPECT_THAT(plan.world.local_ranks, ElementsAre(Rank{2}, Rank{3}, Rank{4}, Rank{5}));
  EXPECT_EQ(plan.ranks_in_step().to_string(), "12-15");
  EXPECT_EQ(plan.program_of(Rank{4}).command(0), "air");
}

TEST_F(HostPlanTest, LocalResourcesReplaceTheLaunchersCpusAndVariables) {
  launch.add_environment("CUDA_VISIBLE_DEVICES=0");
  store_ranges(CpuSet(Range{0, 8}), *launch.mutable_attributes()->mutable_cpus());
  *launch.mutable_world() = world.encode();
  const LocalResources local{.cpus = CpuSet(Range{2, 4}), .variables = {"CUDA_VISIBLE_DEVICES=3"}};
  const HostPlan plan(launch, HostId{1}, local);
  EXPECT_THAT(plan.launch.attributes().cpus(), ElementsAre(2, 4));
  EXPECT_THAT(plan.launch.environment(), ElementsAre("CUDA_VISIBLE_DEVICES=3"));
  EXPECT_THAT(HostPlan(launch, HostId{1}, LocalResources{}).launch.attributes().cpus(), IsEmpty());
  EXPECT_THAT(on(1).launch.attributes().cpus(), ElementsAre(0, 8));
}

TEST_F(HostPlanTest, CountsADescriptorForEachReaderOfInput) {
  launch.mutable_options()->set_input(proto::RankOptions::NO_RANK);
  const std::size_t without = on(1).descriptors_needed(0);
  EXPECT_FALSE(on(0).reads_input(Rank{0}));

  launch.mutable_options()->set_input(proto::RankOptions::ONE_RANK);
  launch.mutable_options()->set_input_rank(3);
  EXPECT_TRUE(on(1).reads_input(Rank{3}));
  EXPECT_FALSE(on(1).reads_input(Rank{2}));
  EXPECT_EQ(on(1).descriptors_needed(0), without + 1);

  launch.mutable_options()->set_input(proto::RankOptions::ALL_RANKS);
  EXPECT_EQ(on(1).descriptors_needed(0), without + 4);
  EXPECT_EQ(on(1).descriptors_needed(2), without + 4 + 6);
}

TEST_F(HostPlanTest, VirtualHostsShareTheirMachine) {
  EXPECT_FALSE(on(1).oversubscribes(4));
  EXPECT_EQ(on(1).slice_of(world.all_ranks()).total, 4);

  launch.mutable_tree()->set_virtual_hosts(true);
  EXPECT_TRUE(on(1).oversubscribes(5));
  EXPECT_FALSE(on(1).oversubscribes(6));
  const auto [before, own, total] = on(1).slice_of(world.all_ranks());
  EXPECT_EQ(std::tuple(before, own, total), std::tuple(2U, 4U, 6U));
}

TEST_F(HostPlanTest, RanksOfOtherWorldsCountTowardsOversubscription) {
  launch.set_other_ranks(1);
  EXPECT_TRUE(on(1).oversubscribes(4));
}

TEST_F(HostPlanTest, GroupsRanksByTheGpusThatTheySee) {
  EXPECT_THAT(on(1).gpu_groups(), IsEmpty());
  launch.mutable_options()->mutable_binding()->set_gpus_per_rank(1);
  launch.add_environment("CUDA_VISIBLE_DEVICES=0,1");
  EXPECT_EQ(on(1).gpu_groups().size(), 1);

  launch.mutable_programs(1)->add_variables("CUDA_VISIBLE_DEVICES=2,3");
  const HostPlan plan = on(1);
  const auto groups = plan.gpu_groups();
  ASSERT_EQ(groups.size(), 2);
  EXPECT_THAT(groups[0].local_ranks, ElementsAre(0, 1));
  EXPECT_THAT(groups[1].local_ranks, ElementsAre(2, 3));
  EXPECT_EQ(groups[1].lookup("CUDA_VISIBLE_DEVICES"), "2,3");
}

TEST_F(HostPlanTest, TakesTheGrantedGpusUnlessTheBindingSaysOtherwise) {
  launch.mutable_every_host()->mutable_resources()->set_gpus_per_rank(2);
  EXPECT_EQ(on(1).options().binding().gpus_per_rank(), 0);
  launch.mutable_options()->mutable_binding()->set_uses_granted_gpus(true);
  EXPECT_EQ(on(1).options().binding().gpus_per_rank(), 2);
  launch.mutable_options()->mutable_binding()->set_gpus_per_rank(1);
  EXPECT_EQ(on(1).options().binding().gpus_per_rank(), 1);
}

TEST_F(HostPlanTest, AManagerChoosesResourcesOnlyOnOtherMachines) {
  launch.mutable_tree()->add_remote_shell("ssh");
  store_ranges(HostSet({0, 1}), *launch.mutable_tree()->mutable_launcher_hosts());
  EXPECT_FALSE(has_resources_from_manager(launch, HostId{1}));
  launch.mutable_tree()->set_remote_shell(0, "blaunch");
  EXPECT_TRUE(has_resources_from_manager(launch, HostId{1}));
  EXPECT_FALSE(has_resources_from_manager(launch, HostId{0}));
}

class RankEnvironmentTest : public HostPlanTest {
 protected:
  std::vector<std::string> environment_of(Rank rank) {
    const HostPlan plan = on(1);
    const RankEnvironment environment(plan, {.directory = "/tmp/step"}, rank, {"PMIX_RANK=4"});
    std::vector<std::string> entries;
    for (const auto* entry = environment.entries(); *entry; ++entry) entries.emplace_back(*entry);
    return entries;
  }
};

TEST_F(RankEnvironmentTest, IdentityOverridesTheProgramWhichOverridesTheCaller) {
  for (const char* entry : {"A=caller", "B=caller", "RAMIFY_RANK=9"}) launch.add_environment(entry);
  for (const char* entry : {"B=first", "B=last", "RAMIFY_HOST=other"})
    launch.mutable_programs(1)->add_variables(entry);
  const auto environment = environment_of(Rank{4});
  EXPECT_THAT(environment, testing::IsSupersetOf({"A=caller", "B=last", "RAMIFY_RANK=4",
                                                  "RAMIFY_LOCAL_RANK=2", "RAMIFY_HOST=n2"}));
  for (const char* entry : {"B=caller", "B=first", "RAMIFY_RANK=9", "RAMIFY_HOST=other"})
    EXPECT_THAT(environment, testing::Not(testing::Contains(entry)));
}

TEST_F(RankEnvironmentTest, MpiSettingsYieldToTheCallers) {
  launch.add_environment("MPIR_CVAR_PMI_VERSION=2");
  const auto environment = environment_of(Rank{4});
  EXPECT_EQ(find_variable(environment, "MPIR_CVAR_PMI_VERSION"), "2");
  EXPECT_EQ(find_variable(environment, "OMPI_MCA_btl_sm_backing_directory"), "/tmp/step");
}

TEST_F(RankEnvironmentTest, WithholdsEveryPmiVariable) {
  launch.mutable_options()->set_withholds_pmi(true);
  EXPECT_THAT(environment_of(Rank{4}), testing::Each(testing::Not(testing::StartsWith("PMI"))));
}

class ClassifyExitTest : public HostPlanTest {
 protected:
  static constexpr int exited(int status) { return W_EXITCODE(status, 0); }
  ExitClass classify(const RankExit& rank) { return classify_exit(on(0), rank); }
};

TEST_F(ClassifyExitTest, SuccessIsNoFailureUnlessMpiIsLeftOpen) {
  EXPECT_FALSE(classify({}).failure);
  EXPECT_FALSE(classify({.has_called_mpi = true}).failure);
  EXPECT_TRUE(classify({.has_called_mpi = true, .is_in_mpi = true}).failure->has_not_finalized());
}

TEST_F(ClassifyExitTest, AStatusOutranksTheMissingFinalize) {
  const ExitClass result = classify({.wait_status = exited(3), .is_in_mpi = true});
  EXPECT_EQ(result.failure->wait_status(), exited(3));
  EXPECT_EQ(result.failure->severity(), 0);
  EXPECT_FALSE(result.awaits_end_command);
}

TEST_F(ClassifyExitTest, ASignalLeavesTheOtherProcessesTheirGrace) {
  EXPECT_TRUE(classify({.wait_status = SIGTERM}).awaits_end_command);
  EXPECT_TRUE(classify({.wait_status = exited(128 + SIGTERM)}).awaits_end_command);
  EXPECT_FALSE(classify({.wait_status = exited(128)}).awaits_end_command);
  EXPECT_FALSE(classify({.wait_status = exited(255)}).awaits_end_command);
}

TEST_F(ClassifyExitTest, ToleratedExitsAreOrderedBySeverity) {
  launch.mutable_options()->mutable_tolerated_exits()->set_codes(true);
  launch.mutable_options()->mutable_tolerated_exits()->set_signals(true);
  const auto severity = [&](int status) {
    return classify({.wait_status = status}).failure->severity();
  };
  EXPECT_GT(severity(exited(1)), 0);
  EXPECT_GT(severity(exited(255)), severity(exited(1)));
  EXPECT_GT(severity(SIGHUP), severity(exited(255)));
  EXPECT_FALSE(classify({.wait_status = SIGHUP}).awaits_end_command);
  EXPECT_EQ(classify({.wait_status = exited(1), .is_in_mpi = true}).failure->severity(), 0);

  EXPECT_FALSE(classify({}).failure);
  launch.set_reports_first_exit(true);
  EXPECT_EQ(severity(0), 1);
}

TEST_F(ClassifyExitTest, ASpawnedRankMustCallMpiIfItsParentWaits) {
  launch.mutable_parent();
  EXPECT_FALSE(classify({}).failure);
  launch.mutable_parent()->set_awaits_mpi(true);
  EXPECT_TRUE(classify({}).failure->has_left_parent_waiting());
  EXPECT_FALSE(classify({.has_called_mpi = true}).failure);
}

TEST_F(ClassifyExitTest, NamesAMissingLibraryOnlyAfterStatus127) {
  const auto loader = [] {
    return "./a: error while loading shared libraries: libx.so.1: cannot open shared object file";
  };
  EXPECT_EQ(
      classify({.wait_status = exited(127), .last_errors = loader}).failure->missing_library(),
      "libx.so.1");
  EXPECT_TRUE(
      classify({.wait_status = exited(1), .last_errors = loader}).failure->has_wait_status());
  EXPECT_TRUE(classify({.wait_status = exited(127)}).failure->has_wait_status());
}

TEST_F(HostPlanTest, ExplainsASingletonByItsVariables) {
  const auto explain = [&](std::string variables) {
    std::ranges::replace(variables, ' ', '\0');
    return explain_singleton(on(0), variables, "/lib/libmpi.so").value_or("another launcher");
  };
  EXPECT_THAT(explain("PMI_FD=8 PMIX_NAMESPACE=ramify-secret"), HasSubstr("libmpi.so was built"));
  EXPECT_THAT(explain("PMI_FD=8"), HasSubstr("has dropped the PMI_* or PMIX_* variables"));
  EXPECT_EQ(explain("PMI_FD=8 PMIX_NAMESPACE=other"), "another launcher");
  EXPECT_EQ(explain("PMI_PORT=n1:5"), "another launcher");
  launch.mutable_options()->set_withholds_pmi(true);
  EXPECT_THAT(explain("HOME=/"), HasSubstr("--mpi=none"));
}

TEST(SingletonDetector, TellsAnInitializedMpiFromOneThatIsOnlyLoaded) {
  const auto library_in = [](const char* path, int size_kb, int resident_kb, int locked_kb = 0) {
    return initialized_mpi_in(
        fmt::format("7f00-7fff r-xp 0 08:01 7  {}\nSize: {} kB\nRss: {} kB\nLocked: {} kB\n", path,
                    size_kb, resident_kb, locked_kb));
  };
  EXPECT_EQ(library_in("/lib/libmpi.so.40", 1000, 700), "/lib/libmpi.so.40");
  EXPECT_EQ(library_in("/lib/libmpi.so.12", 30000, 1200), "/lib/libmpi.so.12");
  EXPECT_EQ(library_in("/lib/libmpi.so.12", 30000, 500), std::nullopt);
  EXPECT_EQ(library_in("/lib/libmpi.so.40", 1000, 1000, 1000), std::nullopt);
  EXPECT_EQ(library_in("/lib/libmpi_mpifh.so", 300, 300), std::nullopt);
  EXPECT_EQ(library_in("/lib/libc.so.6", 1000, 900), std::nullopt);
}

class FenceTrackerTest : public testing::Test {
 protected:
  static proto::FenceId fence_of_all(std::uint64_t number) {
    proto::FenceId fence;
    fence.set_name("pmi");
    fence.set_number(number);
    store_ranges(RankSet({0, 8}), *fence.mutable_ranks());
    return fence;
  }

  pmi::FakeCollective tree;
  FenceTracker tracker{tree, RankSet({4, 8}), [](auto...) {}};
  FenceKey key{"pmi", HostSet({0, 2}), RankSet({0, 8})};
};

TEST_F(FenceTrackerTest, KnowsWhoHasNotEntered) {
  tracker.watch(fence_of_all(0));
  EXPECT_EQ(tracker.missing_from().to_string(), "4-7");
  tracker.set_pending({{key, RankSet({5, 7})}});
  EXPECT_EQ(tracker.missing_from().to_string(), "4,7");
  EXPECT_EQ(tracker.missing_from("ring").to_string(), "");
  tracker.enter(key, [](const auto&) {});
  EXPECT_EQ(tracker.missing_from().to_string(), "");
}

TEST_F(FenceTrackerTest, ALateReportOfAFenceThatHasEndedBlamesNobody) {
  tracker.enter(key, [](const auto&) {});
  EXPECT_EQ(tracker.unfinished().size(), 1);
  tree.release();
  EXPECT_THAT(tracker.unfinished(), IsEmpty());
  tracker.watch(fence_of_all(0));
  EXPECT_TRUE(tracker.missing_from().empty());
  tracker.watch(fence_of_all(1));
  EXPECT_FALSE(tracker.missing_from().empty());
}

}  // namespace
}  // namespace ramify::agent
