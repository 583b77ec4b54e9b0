#include "launcher/cmd/ramify/run_options.h"

#include "base/text.h"
#include "launcher/resources/provider.h"
#include "launcher/spec/manager_tools.h"
#include "launcher/spec/placement.h"
#include "launcher/spec/plan.h"
#include "test/support.h"

namespace ramify::spec {
namespace {

const InvocationContext caller{
    .environment = {"SET=1"}, .directory = "/home", .host_name = "here.example"};

Result<cmd::native::RunOptions> parse(std::string_view line) {
  const auto parts = words(line);
  return cmd::native::parse_run_options(std::vector<std::string>(parts.begin(), parts.end()),
                                        caller);
}

resources::AllocationResult acquire_for(const JobSpec& spec) {
  using resources::Provider;
  return resources::acquire(
      spec.resources.hosts.empty() ? Provider::this_machine : Provider::host_list, spec.resources,
      caller);
}

// What --dry-run prints, on one line, or the error.
std::string layout(const std::string& options) {
  const JobSpec spec = parse(options + " prog").value().spec;
  const auto held = acquire_for(spec);
  if (!held) return held.error().message;
  const auto placement = place_ranks(spec, held->allocation);
  if (!placement) return placement.error().message;
  std::string text = describe(*placement, spec);
  std::ranges::replace(text, '\n', ' ');
  return std::string(trim(text));
}

proto::LaunchPlan plan_for(const std::string& line, const InvocationContext& from = caller) {
  const JobSpec spec = parse(line).value().spec;
  Allocation allocation = acquire_for(spec).value().allocation;
  const Placement placement = place_ranks(spec, allocation).value();
  resolve_remote_shell(allocation, placement, from);
  return make_plan(spec, allocation, make_world(allocation, placement, from), from);
}

TEST(Placement, FollowsTheManual) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "here.example: rank 0"},
      {"-n 300", "here.example: ranks 0-299"},
      {"-H a:2,b", "a: ranks 0-1 b: rank 2"},
      {"-H a:4,b:4 -n 5", "a: ranks 0-3 b: rank 4"},
      {"-H a,b,c -n 2", "a: rank 0 b: rank 1"},
      {"-H a,b,c -n 8", "a: ranks 0-2 b: ranks 3-5 c: ranks 6-7"},
      {"-H a,a,b -n 6", "a: ranks 0-1 b: ranks 2-5"},
      {"-H a,b,big:8 -n 12", "a: ranks 0-1 b: ranks 2-3 big: ranks 4-11"},
      {"-H a:4,b:4,c:4 -N 2", "a: rank 0 b: rank 1"},
      {"-H a:4,b:4,c:4 -N 3 -n 4", "a: ranks 0-1 b: rank 2 c: rank 3"},
      {"-H a:1,b,c -N 3 -n 6", "a: rank 0 b: ranks 1-3 c: ranks 4-5"},
      {"-H a,b:9 --ranks-per-node 2", "a: ranks 0-1 b: ranks 2-3"},
      {"-H a,b,c -N 2 --ranks-per-node 2", "a: ranks 0-1 b: ranks 2-3"},
      {"-H a:4,b:4 -n 4 --layout cyclic", "a: ranks 0,2 b: ranks 1,3"},
      {"-H a:3,b:1 --layout=cyclic", "a: ranks 0,2-3 b: rank 1"},
      {"-H a:2,b:1 -n 6 --oversubscribe", "a: ranks 0-3 b: ranks 4-5"},
      {"-H a,b -n 1 first : -n 3",
       "a: ranks 0-1 b: ranks 2-3 program 'first': rank 0 program 'prog': ranks 1-3"},
  };
  for (const auto& [options, expected] : cases) EXPECT_EQ(layout(options), expected) << options;
}

TEST(Placement, SaysWhyNot) {
  EXPECT_EQ(layout("-H a:2,b:2 -n 5"),
            "5 ranks do not fit in 4 slots on 2 hosts. Add hosts or slots, or use --oversubscribe");
  EXPECT_THAT(layout("-N 2"), HasSubstr("-N asks for 2 hosts, but there is only 1"));
  EXPECT_THAT(layout("-H a,b,c -N 3 -n 2"), HasSubstr("2 ranks cannot be spread over 3 hosts"));
  EXPECT_THAT(layout("-n 70000"), HasSubstr("over the limit of 65535"));
  EXPECT_THAT(layout("-H n[1-999]:65535"), HasSubstr("at most 16777216 ranks"));
}

TEST(RunOptions, TheProgramsArgumentsAreLeftAlone) {
  const std::vector<std::string> command{"prog", "-n", "", "--", "--help", "[a,b]", "++", "a\nb"};
  for (std::vector<std::string> arguments :
       {std::vector<std::string>{"-x", "A=[1,2]"}, {"-xA=[1,2]", "--"}}) {
    arguments.insert(arguments.end(), command.begin(), command.end());
    const Program program =
        cmd::native::parse_run_options(arguments, caller).value().spec.tasks.programs.at(0);
    EXPECT_EQ(program.command, command);
    EXPECT_THAT(program.variables, ElementsAre("A=[1,2]"));
  }
  EXPECT_THAT(parse("--literal cut -d :")->spec.tasks.programs.at(0).command,
              ElementsAre("cut", "-d", ":"));
}

TEST(RunOptions, LaterProgramsInheritVariablesAndDirectoryButNotCounts) {
  const auto programs = parse("-n 2 -x A=1 -D d a : -x B=2 -D e b : c").value().spec.tasks.programs;
  ASSERT_EQ(programs.size(), 3U);
  EXPECT_THAT(programs[1].variables, ElementsAre("A=1", "B=2"));
  EXPECT_THAT(programs[2].variables, ElementsAre("A=1"));
  EXPECT_EQ(programs[1].directory, "e");
  EXPECT_EQ(programs[2].directory, "d");
  EXPECT_EQ(programs[2].ranks, std::nullopt);
}

TEST(RunOptions, MistakesNameTheOption) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"-n 0 a", "--ranks: '0' is not a number from 1 to 16777216"},
      {"--layout round a", "--layout: 'round' is not one of: block, cyclic"},
      {"-C a -C b x", "--constraint: it is given twice"},
      {"--exclusive=user a", "--exclusive takes no value"},
      {"--partion=p a", "Did you mean --partition?"},
      {"--timeout soon a", "--timeout: 'soon' is not a time"},
      {"--bogus a", "unknown option '--bogus'"},
      {"-hostfile f -n 2 a", "unknown option '-hostfile'. Here it is --hostfile"},
      {"-np 2 a", "unknown option '-np'. Here it is -n"},
      {"-hello a", "unknown option '-hello'"},
      {"-x UNSET a", "'UNSET' is not set"},
      {"a : -H n1 b", "Only -n, --env and --chdir may follow"},
      {"a :", "must stand between two programs"},
      {"-n 2", "no program was named"},
      {"-H a --virtual-hosts 2 a", "makes its own hosts"},
      {"-H v[1-1025] --virtual-hosts a", "plays at most 1024 hosts"},
  };
  for (const auto& [line, message] : cases) EXPECT_THAT(error_of(parse(line)), HasSubstr(message));
}

TEST(Plan, DoesNotGrowWithTheJob) {
  for (const std::string order : {"block", "cyclic"}) {
    const proto::LaunchPlan plan = plan_for("-H n[1-6250]:48 --layout " + order + " prog");
    EXPECT_EQ(pmi::World::decode(plan.world()).size(), 300'000U);
    EXPECT_LT(plan.ByteSizeLong(), 200U);
  }
}

TEST(Plan, CarriesLimitsAndOptionsWithoutAnEntryForEachHost) {
  const proto::LaunchPlan plan = plan_for("-H n[1-6250]:48 --mem 1M --gpus-per-rank 2 -c 3 prog");
  EXPECT_LT(plan.ByteSizeLong(), 200U);
  EXPECT_EQ(host_in(plan, HostId{6249}).resources().memory(), 1U << 20U);
  EXPECT_EQ(host_in(plan, HostId{6249}).resources().gpus_per_rank(), 2U);
  EXPECT_EQ(plan.options().binding().cpus_per_rank(), 3U);
}

TEST(Plan, TakesTheDebugLogFromTheOptionOrElseTheVariable) {
  InvocationContext debugging = caller;
  debugging.environment = {"RAMIFY_DEBUG_LOG=logs"};
  EXPECT_EQ(plan_for("prog").options().debug_log(), "");
  EXPECT_EQ(plan_for("prog", debugging).options().debug_log(), "/home/logs");
  EXPECT_EQ(plan_for("--debug-log /tmp/x prog", debugging).options().debug_log(), "/tmp/x");
}

TEST(Plan, KnowsThisMachineByNameAlone) {
  const proto::LaunchPlan plan = plan_for("-H here.other,localhost,HERE,there,here.example prog");
  EXPECT_EQ(load_ranges<HostId>(plan.tree().launcher_hosts()).to_string(), "1-2,4");
}

TEST(Plan, DropsWhatAnEnclosingStepSupplied) {
  InvocationContext rank = caller;
  rank.environment = {"A=1", "OURS=2", "RAMIFY_DEFAULTS=OURS", "PMIX_SERVER_URI4=x", "PMI_PORT=y"};
  EXPECT_THAT(plan_for("prog", rank).environment(), ElementsAre("A=1", "RAMIFY_DEFAULTS=OURS"));
}

}  // namespace
}  // namespace ramify::spec
