// How srun, sbatch and salloc turn their options into a JobSpec. No test here needs a cluster.

#include "launcher/cmd/slurm/srun.h"

#include <gmock/gmock.h>

#include "base/size.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/slurm/directives.h"
#include "launcher/cmd/slurm/srun_request.h"
#include "test/sched/clusters.h"

namespace ramify::cmd::slurm {
namespace {

using resources::Provider;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsSupersetOf;
using Method = spec::Distribution::Method;

const Strings in_ramify_job{"SLURM_CLUSTER_NAME=ramify", "SLURM_JOB_ID=7", "SLURM_JOB_NUM_NODES=2",
                            "SLURM_JOB_NODELIST=n[1-2]", "SLURM_NTASKS=8", "SLURM_GPUS_ON_NODE=4"};
const Strings in_site_job{"SLURM_JOB_ID=7", "SLURM_JOB_NODELIST=n[1-4]",
                          "SLURM_TASKS_PER_NODE=2(x4)"};

JobContext context_with(Strings environment = {}) {
  return {.caller = {.environment = std::move(environment), .directory = "/home"}, .user = "ann"};
}

SrunOptions parsed(std::string_view line, Provider provider, const Strings& environment = {}) {
  return parse_srun(*shell_words(line), environment, provider);
}

SrunStep resolved(std::string_view line, Provider provider = Provider::cluster,
                  const JobContext& context = context_with()) {
  SrunOptions options = parsed(line, provider, context.caller.environment);
  std::optional<SiteSlurm> site;
  if (options.owner == JobOwner::slurm) {
    site = {[] { return spec::SlurmRelease{24, 11}; }, [] { return spec::TaskPlugins(); },
            [](Words) { return Strings(); }};
  }
  return resolve_srun(std::move(options), context, site);
}

std::string error_of(const SrunOptions& line) {
  for (const Component& each : line.components) {
    if (each.options.error()) return each.options.error()->message;
  }
  return "";
}

sched::Request request_of(const SrunStep& step) {
  EXPECT_EQ(error_of(step.line), "");
  return step.specs.at(0).resources.request;
}

TEST(ParseSrun, AComponentWithNoProgramRunsTheNextOne) {
  const SrunOptions line = parsed("-n1 : -n2 app x", Provider::cluster);
  ASSERT_EQ(line.components.size(), 2U);
  EXPECT_THAT(line.first().command, ElementsAre("app", "x"));
  EXPECT_EQ(line.components[1].options.text("ntasks"), "2");
  EXPECT_THAT(error_of(parsed("app : -n2", Provider::cluster)), HasSubstr("no program"));
  EXPECT_THAT(error_of(parsed("a : -l b", Provider::cluster)), HasSubstr("-l: the components"));
}

TEST(ParseSrun, FindsTheJobThatTheStepRunsIn) {
  EXPECT_EQ(parsed("app", Provider::cluster).owner, JobOwner::nobody);
  EXPECT_EQ(parsed("app", Provider::job, in_ramify_job).owner, JobOwner::ramify);
  EXPECT_EQ(parsed("--jobid=9 app", Provider::enclosing_job, in_site_job).owner, JobOwner::slurm);
  for (const SrunOptions& line : {parsed("--jobid=9 app", Provider::job, in_ramify_job),
                                  parsed("app", Provider::cluster, {"SLURM_JOB_ID=9"})}) {
    EXPECT_EQ(line.provider, Provider::job);
    EXPECT_EQ(line.job_id, "9");
    EXPECT_FALSE(line.first().options.has("ntasks"));
  }
}

TEST(ParseSrun, GroupsComeInOrderWithTheirOwnVariables) {
  Strings environment = in_ramify_job;
  environment.insert(environment.end(), {"SLURM_JOB_ID_HET_GROUP_0=7", "SLURM_NTASKS_HET_GROUP_0=8",
                                         "SLURM_NTASKS_HET_GROUP_1=3"});
  const SrunOptions line =
      parsed("--het-group=1 -l b : --het-group=0 a", Provider::job, environment);
  ASSERT_EQ(line.components.size(), 2U);
  EXPECT_THAT(line.first().command, ElementsAre("a"));
  EXPECT_TRUE(line.first().options.has("label"));
  EXPECT_EQ(line.components[1].options.text("ntasks"), "3");
}

TEST(ResolveSrun, TypedSizesOverrideTheJobs) {
  const JobContext context = context_with(in_ramify_job);
  const sched::Request whole = request_of(resolved("app", Provider::job, context));
  EXPECT_EQ(whole.ranks(), 8U);
  EXPECT_TRUE(whole.exclusive());
  const sched::Request exact =
      request_of(resolved("--ntasks-per-node=1 --tres-per-task=cpu=2 app", Provider::job, context));
  EXPECT_EQ(exact.ranks(), 0U);
  EXPECT_EQ(exact.cpus_per_rank(), 2U);
  EXPECT_FALSE(exact.exclusive());
}

TEST(ResolveSrun, MemoryForEachGpuIsNotTurnedIntoMemoryForEachCpu) {
  const SrunStep step = resolved("-n1 --gpus-per-task=1 --mem-per-gpu=8G app");
  const sched::Request request = request_of(step);
  EXPECT_EQ(request.memory_per_gpu(), 8192 * mebibyte);
  EXPECT_EQ(request.memory_per_cpu() + request.memory_per_node(), 0U);
  EXPECT_THAT(*step.specs[0].tasks.environment, Contains("SLURM_MEM_PER_GPU=8192"));
}

TEST(ResolveSrun, ComponentsPreferNodesOfTheirOwn) {
  const SrunStep step = resolved("-n1 a : -n3 b");
  ASSERT_EQ(step.specs.size(), 2U);
  EXPECT_EQ(step.specs[0].resources.request.min_nodes(), 2U);
  EXPECT_EQ(step.specs[0].tasks.programs[1].distribution->exclusive_nodes, 1U);
  EXPECT_EQ(step.specs[1].resources.request.ranks(), 4U);
  EXPECT_FALSE(step.specs[1].tasks.programs[1].distribution);
  EXPECT_EQ(resolved("-N1 a : -n3 b").specs.size(), 1U);
  EXPECT_EQ(resolved("-n1 a : -n3 b", Provider::this_machine).specs.size(), 1U);
  EXPECT_EQ(resolved("-p x a : -p y b")
                .specs.at(0)
                .resources.submission.job()
                .request()
                .components_size(),
            2);
}

TEST(ResolveSrun, FilesComeFromTheContext) {
  JobContext context = context_with({"SLURM_HOSTFILE=hosts"});
  context.files.emplace("hosts", "n2*2\nn1 # the last\n");
  context.files.emplace("programs", "0 a\n1 b %t\n");
  context.files.emplace("absent", fail("cannot read it"));
  const SrunStep step = resolved("app", Provider::cluster, context);
  EXPECT_THAT(required_hosts_of(request_of(step)), ElementsAre("n2", "n2", "n1"));
  EXPECT_EQ(step.specs[0].tasks.distribution.method, Method::sequence);
  EXPECT_EQ(request_of(resolved("-w n1 --multi-prog programs", Provider::cluster, context)).ranks(),
            2U);
  EXPECT_EQ(error_of(resolved("-F absent app", Provider::cluster, context).line),
            "-F: cannot read it");
}

TEST(ResolveSrun, WarningsAndErrorsNameTheOptionThatWasTyped) {
  EXPECT_THAT(resolved("-N4 -n2 app").line.first().options.warnings(),
              ElementsAre("2 tasks cannot fill 4 nodes, so 2 are used"));
  EXPECT_THAT(error_of(resolved("--tres-per-task=cpu=x app").line),
              HasSubstr("--tres-per-task: 'x'"));
  EXPECT_THAT(error_of(resolved("-B 2:x app").line), HasSubstr("-B: 'x'"));
  EXPECT_THAT(error_of(resolved("--gpu-bind=far app").line), HasSubstr("--gpu-bind: 'far'"));
}

// The site's srun sizes the step, so any option that changes the request must change its call.
TEST(ResolveSrun, EachOptionOfTheRequestReachesASitesSrunOrIsRefused) {
  const std::map<std::string_view, std::string> samples{{"hint", "compute_bound"},
                                                        {"gres", "gpu:2"},
                                                        {"nodelist", "n2"},
                                                        {"exclude", "n2"},
                                                        {"distribution", "block,pack"},
                                                        {"tres-per-task", "gres/gpu=2"},
                                                        {"tres-bind", "gres/gpu:none"}};
  JobContext site = context_with(in_site_job);
  JobContext own = context_with();
  site.files.emplace("2", "n2");
  site.files.emplace("app", "* true");  // For --multi-prog.
  own.files = site.files;
  std::size_t checked = 0;
  for (const std::string base : {"-n8 ", "-N2-4 --gres=gpu:1 "}) {
    for (const Option& option : srun_table.options()) {
      if (option.support != Support::works) continue;
      const auto sample = samples.find(option.name());
      const std::string value = sample == samples.end() ? "2" : sample->second;
      const std::string line =
          fmt::format("{}--{} {} app", base, option.name(), option.takes_value() ? value : "");
      const SrunStep alone = resolved(line, Provider::cluster, own);
      if (alone.specs.empty() || alone.specs[0].resources.request.SerializeAsString() ==
                                     request_of(resolved(base + "app")).SerializeAsString())
        continue;
      ++checked;
      const SrunStep step = resolved(line, Provider::enclosing_job, site);
      if (!error_of(step.line).empty()) continue;
      EXPECT_NE(step.slurm_calls.at(0).options,
                resolved(base + "app", Provider::enclosing_job, site).slurm_calls.at(0).options)
          << line;
    }
  }
  EXPECT_GE(checked, 60U);
}

TEST(ResolveSrun, ASitesSrunGetsTheGpusWithTheirType) {
  const SrunStep step = resolved("--exact -n1 -c2 --gpus-per-task=a100:1 app",
                                 Provider::enclosing_job, context_with(in_site_job));
  EXPECT_THAT(
      step.slurm_calls.at(0).options,
      IsSupersetOf({"--exact", "--ntasks=1", "--cpus-per-task=2", "--gpus-per-task=a100:1"}));
}

TEST(CompleteSpec, NamesTheFilesAndLeavesNodeVariablesToEachNode) {
  const JobContext context = context_with(in_ramify_job);
  const SrunStep step =
      resolved("-l -o %u.%j -e err.%t --gpu-bind=single:6 app", Provider::job, context);
  const resources::HeldAllocation held{
      .allocation = {
          .nodes = {{.name = "n1", .slots = 8, .gpus = 2}, {.name = "n2", .slots = 3, .gpus = 1}}}};
  const SrunLaunch launch = complete_spec(step, step.specs.at(0), held, context, {}).value();
  const spec::Tasks& tasks = launch.spec.tasks;
  ASSERT_EQ(launch.files.size(), 1U);
  EXPECT_EQ(launch.files[0].path, "ann.7");
  EXPECT_EQ(tasks.programs[0].options.wrapper().errors().file(), "err.%t");
  EXPECT_EQ(tasks.programs[0].options.wrapper().errors().label_width(), 2U);
  EXPECT_EQ(tasks.options.binding().gpu_lists_size(), 8);
  EXPECT_THAT(
      tasks.options.variables(),
      Contains(testing::Property(&proto::RankVariable::fact, proto::RankVariable::HOST_GPUS)));
}

TEST(ResolveSrun, TheFewestNodesOfARangeMustHoldTheGpus) {
  JobContext context = context_with();
  context.inventory = sched::inventory_of("NodeName=n[1-4] CPUs=8 Gres=gpu:4\n");
  const auto nodes_for = [&](const std::string& options) {
    const sched::Request request =
        request_of(resolved("-N1-4 --use-min-nodes " + options, Provider::cluster, context));
    return std::pair(request.min_nodes(), request.max_nodes());
  };
  EXPECT_EQ(nodes_for("--gpus=8 app"), std::pair(2U, 2U));
  EXPECT_EQ(nodes_for("--gpus=4 app"), std::pair(1U, 1U));
  EXPECT_EQ(nodes_for("app"), std::pair(1U, 1U));
}

TEST(Salloc, ABadTimeoutIsAUsageError) {
  // With --no-shell, the options are checked before the cluster is looked for.
  const spec::InvocationContext caller{.environment = {"RAMIFY_CLUSTER=/nonexistent"}};
  EXPECT_EQ(salloc(Strings{"--no-shell", "--immediate=soon"}, caller).value_or(0),
            exit_status::bad_usage);
}

TEST(ResolveJob, ComponentsShareTheOptionsOfTheWholeJob) {
  HetJobOptions job(sbatch_table);
  add_directives(
      job,
      "#!/bin/sh\n#SBATCH -n2 -t5 -d after:1\n#SBATCH hetjob\n#SBATCH -N3 -J name -d after:2\n",
      "job");
  job.add_line({}, Strings{"-n4"});
  const spec::JobSpec spec = resolve_job(job, context_with({"SLURM_NTASKS=9", "KEPT=1"}));
  const auto& components = spec.resources.request.components();
  ASSERT_EQ(components.size(), 2);
  EXPECT_EQ(components[0].ranks(), 4U);
  EXPECT_EQ(components[1].time_limit_ms(), 300'000U);
  EXPECT_EQ(spec.resources.submission.job().name(), "name");
  EXPECT_EQ(spec.resources.submission.dependencies(), "after:1,after:2");
  EXPECT_THAT(*spec.tasks.environment,
              IsSupersetOf({"KEPT=1", "SLURM_NTASKS=4", "SLURM_NTASKS_HET_GROUP_0=4"}));
  EXPECT_THAT(job.first().warnings(), IsEmpty());
}

TEST(ResolveSrun, ReadsTheOptionsThatOutliveFailures) {
  const JobSpec spec =
      resolved("-N2-3 --survive --restarts 3 --no-restart-on 2,64 --spares 1 --hang-timeout 5m app")
          .specs.at(0);
  EXPECT_TRUE(spec.tasks.options.survives());
  EXPECT_FALSE(spec.policy.exit.counts_deaths);
  EXPECT_EQ(spec.policy.restart.restarts, 3U);
  EXPECT_THAT(spec.policy.restart.final_statuses, ElementsAre(2, 64));
  EXPECT_EQ(spec.resources.spares, 1U);
  EXPECT_EQ(spec.resources.request.min_nodes(), 2U);
  EXPECT_EQ(spec.policy.hang_timeout, std::chrono::minutes(5));
  EXPECT_FALSE(resolved("--hang-timeout 0 app").specs.at(0).policy.hang_timeout);
  EXPECT_THAT(error_of(resolved("--restarts x app").line), HasSubstr("--restarts: 'x'"));
}

TEST(ResolveSrun, NoKillSurvivesAndKeepsSlurmsStatus) {
  const auto spec_of = [](std::string_view line, const std::string& variable) {
    return resolved(line, Provider::cluster, context_with({variable})).specs.at(0);
  };
  for (const JobSpec& spec : {spec_of("-k app", "A=1"), spec_of("app", "SLURM_NO_KILL=1")}) {
    EXPECT_TRUE(spec.tasks.options.survives() && spec.policy.exit.counts_deaths);
    EXPECT_TRUE(spec.resources.submission.job().outlives_nodes());
  }
  EXPECT_FALSE(spec_of("--no-kill=off app", "SLURM_NO_KILL=1").tasks.options.survives());
  EXPECT_FALSE(spec_of("app", "SBATCH_NO_KILL=1").tasks.options.survives());
}

TEST(ParseSrun, AnAdditionLeavesSlurmsAbbreviationsAsTheyWere) {
  EXPECT_THAT(error_of(parsed("--res x app", Provider::cluster)),
              testing::Not(HasSubstr("restarts")));
  EXPECT_TRUE(parsed("--rest 1 app", Provider::cluster).first().options.has("restarts"));
}

TEST(ResolveSrun, ASitesSrunGetsNoKillAndTheSparesNodes) {
  Strings environment = in_site_job;
  environment.insert(environment.end(), {"SLURM_JOB_NUM_NODES=4", "SLURM_NTASKS=8"});
  const auto command_of = [&](std::string_view line) {
    const SrunStep step = resolved(line, Provider::enclosing_job, context_with(environment));
    const Strings command = step.slurm_calls.at(0).command("srun", {});
    return join(std::span(command).subspan(5), " ");
  };
  EXPECT_EQ(command_of("--hang-timeout 5 app"), "");
  EXPECT_EQ(command_of("--survive app"), "--no-kill");
  EXPECT_EQ(command_of("--restarts 1 --no-restart-on 3 --spares 1 app"), "--no-kill");
  EXPECT_EQ(command_of("--restarts 1 --spares 1 -N2 -n5 app"),
            "--no-kill --ntasks-per-node=3 --nodes=3-3");
}

}  // namespace
}  // namespace ramify::cmd::slurm
