// Which exits end a step, and what mpirun takes from its peers about endings.

#include "launcher/cmd/mpirun/endings.h"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <csignal>

#include "cgroup/termination.h"
#include "launcher/agent/rank_exit.h"
#include "launcher/cmd/mpirun/command_line.h"
#include "launcher/spec/interactive.h"
#include "test/layouts.h"

namespace ramify::cmd::mpirun {
namespace {

using agent::ProgramExitAction;

class EndingsTest : public testing::Test {
 protected:
  static constexpr int code_3 = W_EXITCODE(3, 0);

  // Returns the error, if there is one.
  std::string read(std::string_view text, Dialect by_name, std::optional<Dialect> implied = {}) {
    MpirunOptions options = read_mpirun_line(*shell_words(text), {}).all;
    read_endings(options, implied, by_name, job_spec = {});
    return options.error() ? options.error()->message : "";
  }

  proto::ToleratedExits& tolerated() { return *job_spec.tasks.options.mutable_tolerated_exits(); }

  agent::HostPlan plan() {
    *launch.mutable_options() = job_spec.tasks.options;
    if (launch.programs().empty()) launch.add_programs();
    *launch.mutable_world() =
        pmi::World{.layout = block_layout({2}), .program_ends = {2}, .host_names = {"n1"}}.encode();
    return {launch, HostId{0}};
  }

  std::string effect_of(const agent::RankExit& exit) {
    const auto failure = agent::classify_exit(plan(), exit).failure;
    if (!failure) return "none";
    return failure->severity() > 0 ? "others run on" : "ends";
  }

  ProgramExitAction action_for(bool is_abort, bool is_alone, bool is_attended) {
    return agent::classify_program_exit(plan(), {is_abort, is_alone, [=] { return is_attended; }});
  }

  spec::JobSpec job_spec;
  proto::LaunchPlan launch;
};

TEST_F(EndingsTest, UnderOpenMpiOnlyAFinalizedRankOfMpichMayFail) {
  read("app", Dialect::open_mpi);
  EXPECT_EQ(effect_of({.wait_status = code_3}), "ends");
  EXPECT_EQ(effect_of({.wait_status = code_3, .has_called_mpi = true}), "ends");
  EXPECT_EQ(effect_of({.wait_status = code_3, .speaks_pmi = true}), "others run on");
  EXPECT_EQ(effect_of({.wait_status = SIGSEGV, .speaks_pmi = true}), "others run on");
  EXPECT_EQ(effect_of({.wait_status = code_3, .is_in_mpi = true, .speaks_pmi = true}), "ends");
}

TEST_F(EndingsTest, UnderHydraACodeOutsideMpiEndsNothing) {
  read("app", Dialect::open_mpi, Dialect::hydra);
  EXPECT_EQ(effect_of({.wait_status = code_3}), "others run on");
  EXPECT_EQ(effect_of({.wait_status = SIGKILL}), "ends");
  EXPECT_EQ(effect_of({.wait_status = code_3, .is_in_mpi = true}), "ends");
  launch.mutable_parent()->set_awaits_mpi(true);
  EXPECT_EQ(effect_of({.wait_status = code_3}), "ends");
}

TEST_F(EndingsTest, SettingsCanAllowMore) {
  tolerated().set_ignores_codes(true);
  EXPECT_EQ(effect_of({.wait_status = code_3}), "none");
  EXPECT_EQ(effect_of({.wait_status = SIGKILL}), "ends");
  EXPECT_EQ(effect_of({.is_in_mpi = true}), "ends");
  tolerated().set_missing_finalize(true);
  EXPECT_EQ(effect_of({.is_in_mpi = true}), "none");
  EXPECT_EQ(effect_of({.wait_status = code_3, .is_in_mpi = true}), "ends");
  tolerated().set_signals(true);
  EXPECT_EQ(effect_of({.wait_status = SIGKILL}), "others run on");
  EXPECT_EQ(effect_of({.wait_status = SIGKILL, .is_in_mpi = true}), "ends");
}

TEST_F(EndingsTest, AProgramThatDiesEndsTheStepOnlyIfOthersWouldWaitUnwatched) {
  EXPECT_EQ(action_for(false, false, false), ProgramExitAction::fail);
  EXPECT_EQ(action_for(false, false, true), ProgramExitAction::warn);
  EXPECT_EQ(action_for(false, true, false), ProgramExitAction::ignore);
}

TEST_F(EndingsTest, OnlyALoneShellOrDebuggerOutlivesAnAbort) {
  EXPECT_EQ(action_for(true, true, true), ProgramExitAction::warn);
  EXPECT_EQ(action_for(true, true, false), ProgramExitAction::fail);
  EXPECT_EQ(action_for(true, false, true), ProgramExitAction::fail);
}

TEST_F(EndingsTest, StreamBufferingSetsTheParameterOfBothReleases) {
  EXPECT_EQ(read("--stream-buffering 0 app", Dialect::open_mpi), "");
  EXPECT_THAT(job_spec.tasks.variables, testing::ElementsAre("OMPI_MCA_ess_base_stream_buffering=0",
                                                             "OMPI_MCA_ompi_stream_buffering=0"));
  EXPECT_THAT(read("--stream-buffering 3 app", Dialect::open_mpi), testing::HasSubstr("must be 0"));
}

TEST_F(EndingsTest, ReadsTheSignalsToForward) {
  EXPECT_EQ(read("--forward-signals none,SIGIO,usr1,3 app", Dialect::open_mpi), "");
  EXPECT_THAT(job_spec.policy.forwarded_signals, testing::ElementsAre(SIGQUIT, SIGUSR1, SIGIO));
  EXPECT_THAT(read("--forward-signals TERM app", Dialect::open_mpi),
              testing::HasSubstr("SIGTERM cannot be forwarded"));
  EXPECT_THAT(read("--forward-signals USR3 app", Dialect::open_mpi),
              testing::HasSubstr("'USR3' is not a signal"));
}

TEST(Interactive, AShellWithAScriptIsAWrapper) {
  for (const char* line : {"bash", "/bin/zsh -l", "bash --rcfile rc -i", "xterm -e gdb app"})
    EXPECT_TRUE(spec::is_interactive_shell(*shell_words(line))) << line;
  for (const char* line : {"bash job.sh", "sh -c app", "bash -e job.sh", "shallow", "gdb app"})
    EXPECT_FALSE(spec::is_interactive_shell(*shell_words(line))) << line;
}

TEST(Interactive, KnowsDebuggersByName) {
  for (const char* name : {"gdb", "/usr/bin/lldb-19", "gdb-oneapi", "cuda-gdb", "xterm"})
    EXPECT_TRUE(spec::is_debugger_or_terminal(name)) << name;
  for (const char* name : {"gdbm_test", "bash", "/opt/gdb/solver", ""})
    EXPECT_FALSE(spec::is_debugger_or_terminal(name)) << name;
}

TEST(Termination, ParentsAreSignalledBeforeTheirChildren) {
  std::vector<pid_t> order;
  for (const cgroup::Process& process : cgroup::parents_first({{5, 7}, {7, 90}, {90, 1}, {6, 90}}))
    order.push_back(process.pid);
  EXPECT_THAT(order, testing::ElementsAre(90, 7, 6, 5));
}

}  // namespace
}  // namespace ramify::cmd::mpirun
