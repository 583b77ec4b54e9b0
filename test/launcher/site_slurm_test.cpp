// The decisions about a step within a job of a site's own Slurm.

#include <gmock/gmock.h>

#include "launcher/cmd/slurm/srun_request.h"
#include "launcher/spec/site_slurm_environment.h"
#include "launcher/spec/slurm.h"

namespace ramify::spec {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::IsSupersetOf;
using testing::UnorderedElementsAre;
using Strings = std::vector<std::string>;

TEST(SlurmRelease, IsReadFromWhatSrunPrints) {
  EXPECT_EQ(SlurmRelease::parse("slurm 24.11.5\n"), (SlurmRelease{24, 11}));
  EXPECT_EQ(SlurmRelease::parse("slurm-wlm 22.05.8\n"), (SlurmRelease{22, 5}));
  EXPECT_EQ(SlurmRelease::parse("Wrapper 1.2\nslurm 23.02.0-0rc1\n"), (SlurmRelease{23, 2}));
  EXPECT_TRUE(SlurmRelease::parse("").has_external_launcher());
  EXPECT_FALSE(SlurmRelease::parse("slurm 23.02.7").has_external_launcher());
  EXPECT_TRUE(SlurmRelease::parse("slurm 23.11.0").has_external_launcher());
}

TEST(SlurmRelease, DecidesWhichCpusPerTaskAStepInherits) {
  const Strings both{"SLURM_CPUS_PER_TASK=8", "SRUN_CPUS_PER_TASK=2"};
  EXPECT_EQ(cmd::slurm::inherited_per_task({21, 8}, both).cpus, "8");
  EXPECT_EQ(cmd::slurm::inherited_per_task({22, 5}, both).cpus, "2");
  EXPECT_EQ(cmd::slurm::inherited_per_task({23, 2}, both).cpus, "2");
  EXPECT_EQ(cmd::slurm::inherited_per_task({23, 11}, both).cpus, "8");
  EXPECT_EQ(cmd::slurm::inherited_per_task({22, 5}, Strings{both[0]}).cpus, "");
  EXPECT_EQ(cmd::slurm::inherited_per_task({24, 11}, Strings{both[1]}).cpus, "");

  const Strings tres{"SLURM_TRES_PER_TASK=cpu=4,gres/gpu=2"};
  EXPECT_EQ(cmd::slurm::inherited_per_task({22, 5}, tres).gpus, "");
  EXPECT_EQ(cmd::slurm::inherited_per_task({24, 11}, tres).cpus, "4");
  EXPECT_EQ(cmd::slurm::inherited_per_task({24, 11}, tres).gpus, "2");
}

TEST(TresPerTask, IsReadInTheSpellingOfEachRelease) {
  for (const char* text :
       {"cpu=4,gres/gpu:a100=2,gres/nic=1", "gres/nic=1,gres:gpu:a100:2,CPU:4"}) {
    const auto tres = cmd::slurm::TresPerTask::parse(text);
    EXPECT_THAT((Strings{tres.cpus, tres.gpus, tres.others}),
                ElementsAre("4", "a100:2", "gres/nic=1"));
  }
  EXPECT_EQ(cmd::slurm::TresPerTask::parse("gres/gpu").gpus, "1");
  EXPECT_EQ(cmd::slurm::TresPerTask::parse("gres/gpumem=1").gpus, "");
}

TEST(TaskPlugins, ConstrainDevicesOnlyWithTheCgroupPlugin) {
  const auto read = [](std::string_view plugin, std::string_view setting) {
    return TaskPlugins::parse(
               fmt::format("TaskPlugin   = {}\nTaskPluginParam = (null type)\n\nCgroup Support "
                           "Configuration:\nConstrainDevices   = {}\n",
                           plugin, setting))
        .value();
  };
  EXPECT_TRUE(read("task/affinity,task/cgroup", "yes").constrain_devices);
  EXPECT_FALSE(read("task/cgroup", "no").constrain_devices);
  EXPECT_FALSE(read("task/affinity", "yes").constrain_devices);
  EXPECT_TRUE(read("task/affinity", "no").pin_tasks);
  EXPECT_FALSE(read("(null)", "no").pin_tasks);
  EXPECT_FALSE(TaskPlugins::parse("").has_value());
}

TEST(ExternalLauncherStep, KeepsTheSitesVariablesAndDropsTheJobsSizes) {
  const Strings environment{"SLURM_NETWORK=def_tles=0",   "SLURM_WORKING_CLUSTER=b:head:6817",
                            "SLURM_CPUS_PER_TASK=8",      "SLURM_GPUS_PER_TASK=1",
                            "SLURM_NTASKS_HET_GROUP_0=4", "SLURM_LABELIO=1"};
  const auto call = external_launcher_step(Strings{"n1", "n2"}, {}, environment);
  EXPECT_THAT(call.options, IsSupersetOf({"--overlap", "--ntasks=2", "--nodelist=n[1-2]"}));
  EXPECT_THAT(call.environment, ElementsAre(environment[0], environment[1], environment[2],
                                            "SLURM_EXTERNAL_LAUNCHER=1"));
  EXPECT_TRUE(has_gpus_not_by_node(environment));
  EXPECT_FALSE(has_gpus_not_by_node(Strings{"SLURM_GPUS_PER_NODE=2", "SLURM_GPUS=0"}));
}

proto::LaunchPlan plan_with(const Strings& environment) {
  proto::LaunchPlan plan;
  plan.mutable_environment()->Add(environment.begin(), environment.end());
  return plan;
}

TEST(TaskEnvironment, ChangesAreWhatWasSetOrUnsetBeyondTheProxysOwnPlace) {
  const Strings exported = digest_values(Strings{"SAME=1", "OTHER=1", "GONE=1", "RAMIFY_SSH=x"});
  EXPECT_THAT(changes_in_task(exported, Strings{"SAME=1", "OTHER=", "SLINGSHOT_VNIS=7",
                                                "SLURM_PROCID=3", "SLURM_CPU_BIND=quiet,none"}),
              UnorderedElementsAre("OTHER=", "SLINGSHOT_VNIS=7", "GONE"));
}

TEST(TaskEnvironment, EachRankGetsItsTasksAndTheLaunchersOwnValuesStay) {
  proto::LaunchPlan plan = plan_with({"TYPED=mine", "GONE=1", "ODD=1"});
  apply_task_changes(
      plan, digest_values(Strings{"TYPED=1", "GONE=1", "ODD=1"}),
      std::vector<Strings>{{"TYPED=site", "GONE", "ID=0"}, {"TYPED=site", "GONE", "ID=1", "ODD"}});
  EXPECT_THAT(plan.environment(), UnorderedElementsAre("TYPED=mine", "ODD=1", "ID=0"));
  EXPECT_THAT(changes_for_rank(plan, 0, {}), IsEmpty());
  EXPECT_THAT(changes_for_rank(plan, 1, {}), UnorderedElementsAre("ID=1", "ODD"));
}

TEST(TaskEnvironment, AllListsOfGpusFollowTheOneThatRamifyNarrows) {
  proto::LaunchPlan plan;
  apply_task_changes(plan, {},
                     std::vector<Strings>{{"CUDA_VISIBLE_DEVICES=0,1,2", "SLURM_STEP_GPUS=4,6,7",
                                           "ZE_AFFINITY_MASK=0"}});
  EXPECT_THAT(changes_for_rank(plan, 1, Strings{"CUDA_VISIBLE_DEVICES=1,2"}),
              ElementsAre("SLURM_STEP_GPUS=6,7"));
}

TEST(TaskEnvironment, GpusThatTheSiteDealsOutAreNotBoundAgain) {
  proto::LaunchPlan plan;
  plan.mutable_options()->mutable_binding()->set_gpus_per_rank(1);
  apply_task_changes(plan, {},
                     std::vector<Strings>{{"CUDA_VISIBLE_DEVICES=1"}, {"CUDA_VISIBLE_DEVICES=0"}});
  EXPECT_EQ(plan.options().binding().gpus_per_rank(), 0U);
}

}  // namespace
}  // namespace ramify::spec
