// What mpirun's options for output, variables and reports put into a JobSpec.

#include <gmock/gmock.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "base/environment.h"
#include "launcher/cmd/mpirun/command_line.h"
#include "launcher/cmd/mpirun/commands.h"
#include "launcher/cmd/mpirun/dialect.h"
#include "launcher/cmd/mpirun/directives.h"
#include "launcher/cmd/mpirun/output.h"
#include "launcher/spec/plan.h"

namespace ramify::cmd::mpirun {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

struct Resolved {
  explicit Resolved(std::string_view text)
      : line(read_mpirun_line(*shell_words(text), caller.environment)) {
    expand_directives(line.all);
    std::vector<slurm::SharedFile> files;
    if (!line.all.error()) spec = resolve_mpirun(line, {}, caller, files);
  }

  std::string error() const { return line.all.error() ? line.all.error()->message : ""; }
  // The entries that a program's ranks get, other than those that describe the rank.
  std::string environment_of(std::size_t index) const {
    const spec::Program& program = spec.tasks.programs.at(index);
    Strings entries = spec::environment_of(spec, {}, caller);
    std::erase_if(entries, [&](std::string_view entry) {
      return std::ranges::count(program.options.withheld_variables(), variable_name(entry)) > 0;
    });
    for (const std::string& entry : program.variables) set_variables(entries, {&entry, 1});
    std::ranges::sort(entries);
    return join(entries, " ");
  }

  InvocationContext caller{.environment = {"A=1", "AB=2", "C=3", "PATH=/p"}, .directory = "/home"};
  MpirunLine line;
  JobSpec spec;
};

TEST(MpirunOptions, LabelsAreThePeers) {
  using Row = std::pair<const char*, const char*>;
  for (const auto& [options, label] : {
           Row{"--tag-output", "[1,3]<stdout>:"},
           Row{"--output tag", "[1,3]<stdout>: "},
           Row{"--output TAG-D", "[1,3][n2:77]<stdout>: "},
           Row{"--output rank:raw", "[3]<stdout>: "},
           Row{"-l", "[3] "},
           Row{"-prepend-pattern '%r.%g.%p.%h.%t.%%> '", "3.0.1.n2.5.%> "},
           Row{"-prepend-pattern '%h: '", "n2: "},
       }) {
    const Resolved run(fmt::format("{} app", options));
    EXPECT_EQ(run.spec.io.style.output_label.value().of(
                  {Rank{3}, "n2", HostId{1}, 77, {}, std::chrono::seconds(5)}),
              label);
  }
}

TEST(MpirunOptions, TimestampsAreThePeers) {
  const auto label = [](std::string_view text) {
    return Resolved(text).spec.io.style.errors_label.value().of({});
  };
  const std::string time = "... ... .. ..:..:.. 19..";
  EXPECT_THAT(label("--timestamp-output app"), testing::MatchesRegex(time + "<stderr>:"));
  EXPECT_THAT(label("--output tag,timestamp app"),
              testing::MatchesRegex(fmt::format(R"(\[{}\]\[1,0\]<stderr>: )", time)));
  EXPECT_THAT(label("-prepend-timestamp app"), testing::MatchesRegex("19..-..-.. ..:..:.. : "));
}

TEST(MpirunOptions, FilesAreNamedAsOpenMpiNamesThem) {
  const auto errors_of = [](std::string_view text, std::uint32_t ranks) {
    Resolved run(text);
    pad_file_names(run.spec, ranks);
    const auto& stream = run.spec.tasks.programs.at(0).options.wrapper().errors();
    return stream.file() + (stream.is_copied() ? " copied" : "");
  };
  EXPECT_EQ(errors_of("--output-filename d app", 10), "/home/d/1/rank.%2t/stderr copied");
  EXPECT_EQ(errors_of("--output dir=/a:b%r:nocopy app", 9), "/a:b%%r/1/rank.%1t/stderr");
  EXPECT_EQ(errors_of("--output file=f --output merge app", 1), "/home/f.1.%1t.out copied");
}

TEST(MpirunOptions, DirectivesStandForOlderOptions) {
  const Resolved run(
      "--display MAP,bind,alloc --runtime-options donotlaunch,timeout=1:05,get-stack=1 "
      "--rtos 'donotlaunch=false,exec-agent=nice -n 1,error-nonzero-status=0,max-restarts=0' app "
      "x");
  EXPECT_EQ(run.error(), "");
  for (const auto option :
       std::to_array<MpirunOption>({"display-map", "report-bindings", "display-allocation"}))
    EXPECT_TRUE(run.line.all.has(option)) << option.name();
  EXPECT_FALSE(run.line.all.has("do-not-launch"));
  EXPECT_EQ(run.spec.policy.timeout, std::chrono::seconds(65));
  EXPECT_TRUE(run.spec.policy.stacks_on_timeout);
  EXPECT_TRUE(run.spec.tasks.options.tolerated_exits().ignores_codes());
  EXPECT_THAT(run.spec.tasks.programs.at(0).command, ElementsAre("nice", "-n", "1", "app", "x"));
}

TEST(MpirunOptions, EachProgramGetsItsOwnVariables) {
  const Resolved hydra(
      "-genvlist A -genv D 4 a : -envlist C b : -envall -envexcl A c : -envnone d");
  EXPECT_EQ(hydra.environment_of(0), "A=1 D=4 PATH=/p");
  EXPECT_EQ(hydra.environment_of(1), "C=3 D=4 PATH=/p");
  EXPECT_EQ(hydra.environment_of(2), "AB=2 C=3 D=4 PATH=/p");
  EXPECT_EQ(hydra.environment_of(3), "D=4 PATH=/p");
  EXPECT_EQ(Resolved("-genvnone -x 'A*' a").environment_of(0), "A=1 AB=2 PATH=/p");
  EXPECT_EQ(Resolved("-genvexcl A,C a").environment_of(0), "AB=2 PATH=/p");

  const Resolved open_mpi(
      "--unset-env 'A*' --prepend-env 'C[;]' x a : --append-env C y --prefix /o -path /q b");
  EXPECT_EQ(open_mpi.environment_of(0), "C=x;3 PATH=/p");
  EXPECT_EQ(open_mpi.environment_of(1), "C=x;3:y LD_LIBRARY_PATH=/o/lib PATH=/q:/o/bin:/p");
}

TEST(MpirunOptions, FirstOptionsWithNoProgramHoldForAll) {
  const Resolved run("-envnone -env D 4 : -x E=5 a : -env D 6 b");
  EXPECT_EQ(run.environment_of(0), "D=4 E=5 PATH=/p");
  EXPECT_EQ(run.environment_of(1), "D=6 PATH=/p");
}

TEST(MpirunOptions, TheVariablesThatSlurmSetsDoNotMakeALineIntels) {
  const Resolved run("app");
  EXPECT_FALSE(
      is_for_intel(run.line, Strings{"I_MPI_HYDRA_BOOTSTRAP=slurm",
                                     "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS=--external-launcher"}));
  EXPECT_TRUE(is_for_intel(run.line, Strings{"I_MPI_HYDRA_BOOTSTRAP=ssh"}));
}

TEST(MpirunOptions, SomeOnlySetALibrarysVariable) {
  EXPECT_THAT(
      Resolved("--memory-alloc-kinds system --display-comm app").spec.tasks.variables,
      ElementsAre("OMPI_MCA_mpi_memory_alloc_kinds=system", "OMPI_MCA_ompi_display_comm=mpi_init"));
  EXPECT_THAT(Resolved("-check_mpi app").spec.tasks.variables,
              ElementsAre("LD_PRELOAD=libVTmc.so"));
  EXPECT_THAT(Resolved("-trace libVTfs.so app").spec.tasks.variables,
              ElementsAre("LD_PRELOAD=libVTfs.so"));
}

TEST(MpirunOptions, OnlyIntelsFirstDirectoryHoldsForAllPrograms) {
  EXPECT_EQ(Resolved("-wdir /a x : y").spec.tasks.programs.at(1).directory, std::nullopt);
  EXPECT_EQ(Resolved("-print-rank-map -wdir /a x : y").spec.tasks.programs.at(1).directory, "/a");
}

TEST(MpirunOptions, TheNextWordTellsWhichPeersOptionIsMeant) {
  EXPECT_TRUE(Resolved("-d 4 app").line.all.has("depth"));
  EXPECT_TRUE(Resolved("-d app").spec.io.verbose);
  EXPECT_TRUE(Resolved("-s app").spec.tasks.options.copies_programs());
  EXPECT_THAT(Resolved("-s 1,3-4 app").spec.tasks.options.input_ranks(), ElementsAre(1, 2, 3, 5));
}

TEST(MpirunOptions, TakesTheSpellingsOfGetopt) {
  const Resolved run("-N2 -Hn1 -xA=5 --oversub app");
  EXPECT_THAT(run.error(), IsEmpty());
  EXPECT_EQ(run.line.all.text("npernode"), "2");
  EXPECT_EQ(run.line.all.text("host"), "n1");
  EXPECT_TRUE(run.line.all.has("oversubscribe"));
  EXPECT_THAT(run.environment_of(0), StartsWith("A=5 "));
}

TEST(MpirunOptions, RefusalsNameTheOptionAndTheReason) {
  using Row = std::pair<const char*, const char*>;
  for (const auto& [options, message] : {
           Row{"--output tags", "--output: 'tags' is none of tag, tag-detailed"},
           Row{"--output t", "--output: 't' is short for several directives"},
           Row{"--output dir=a,file=b", "--output: give either a directory or a file's name"},
           Row{"--output dir", "--output: write it as directory=PATH"},
           Row{"--rtos autorestart", "--rtos autorestart: No rank is restarted by itself"},
           Row{"--max-restarts 2", "--max-restarts: No rank is restarted by itself"},
           Row{"--with-ft perhaps", "--with-ft: 'perhaps' is not one of"},
           Row{"--rtos timeout", "--rtos timeout must be followed by =SECONDS"},
           Row{"--rtos donotlaunch=maybe", "--rtos donotlaunch: 'maybe' is neither true nor false"},
           Row{"-prepend-pattern %z", "-prepend-pattern: its fields are"},
           Row{"--launch-agent 'apptainer exec x orted'", "--launch-agent: Open MPI's daemon"},
           Row{"--stdin first", "--stdin: 'first' is neither"},
       })
    EXPECT_THAT(Resolved(fmt::format("{} app", options)).error(), StartsWith(message));
}

TEST(MpirunOptions, TheVersionNamesTheImitatedLauncherAndRamify) {
  using Row = std::pair<const char*, const char*>;
  for (const auto& [name, start] :
       {Row{"mpirun", "mpirun (Open MPI) 5."}, Row{"oshrun", "oshrun (Open MPI) 5."},
        Row{"orterun", "orterun (OpenRTE) 4."}, Row{"mpirun.mpich", "HYDRA build details:"}}) {
    EXPECT_THAT(version_of(*find_command(name)), StartsWith(start));
    EXPECT_THAT(version_of(*find_command(name)), HasSubstr("Ramify"));
  }
}

TEST(MpirunOptions, EachPeersSpellingOfSurvivalIsObeyed) {
  const auto options_of = [](std::string_view options) {
    const Resolved run(fmt::format("{} app", options));
    EXPECT_EQ(run.error(), "");
    return run.spec.tasks.options;
  };
  for (const char* on :
       {"--survive", "--with-ft ulfm", "--with-ft MPI", "--with-ft 1", "--enable-recovery",
        "--rtos recoverable", "--rtos notifyerrors", "--prtemca state_base_recoverable 1"})
    EXPECT_TRUE(options_of(on).survives() && !options_of(on).signals_deaths()) << on;
  for (const char* off : {"", "--with-ft no", "--rtos recoverable=false",
                          "--mca orte_enable_recovery 1 --disable-recovery"})
    EXPECT_FALSE(options_of(off).survives()) << off;
  const proto::RankOptions of_hydra = options_of("-disable-auto-cleanup");
  EXPECT_TRUE(of_hydra.survives() && of_hydra.signals_deaths());
}

TEST(MpirunOptions, AdditionsChangeNoDialectAndNoAbbreviation) {
  const Resolved run("--survive --restarts 2 --no-restart-on 3 --spares 1 --hang-timeout 9 app");
  EXPECT_EQ(run.spec.policy.restart.restarts, 2U);
  EXPECT_THAT(run.spec.policy.restart.final_statuses, ElementsAre(3));
  EXPECT_EQ(run.spec.resources.spares, 1U);
  EXPECT_EQ(run.spec.policy.hang_timeout, std::chrono::seconds(9));
  EXPECT_EQ(implied_dialect(run.line), std::nullopt);
  EXPECT_TRUE(Resolved("--spa 5 app").line.all.has("spawn-timeout"));
  EXPECT_TRUE(Resolved("--no-r app").line.all.has("quiet"));
}

}  // namespace
}  // namespace ramify::cmd::mpirun
