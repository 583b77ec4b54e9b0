// Which options mpirun's parameters, variables and files of defaults turn into.

#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>

#include "base/environment.h"
#include "launcher/cmd/mpirun/command_line.h"
#include "launcher/cmd/mpirun/parameters.h"
#include "launcher/cmd/mpirun/remote_shell_options.h"
#include "launcher/spec/manager_tools.h"

namespace ramify::cmd::mpirun {
namespace {

// A home, and the installations "ompi4", "ompi5" and "mpich", in a directory of the test's own.
class MpirunSettings : public testing::Test {
 protected:
  MpirunSettings() {
    std::string pattern = testing::TempDir() + "settings-XXXXXX";
    top_ = std::filesystem::canonical(mkdtemp(pattern.data()));
    for (const char* program : {"ompi4/bin/ompi_info", "ompi5/bin/ompi_info", "ompi5/bin/prte_info",
                                "mpich/bin/hydra_pmi_proxy"})
      write(program, "");
  }
  ~MpirunSettings() override { std::filesystem::remove_all(top_); }

  void write(const std::string& name, const std::string& text) const {
    std::filesystem::create_directories((top_ / name).parent_path());
    std::ofstream(top_ / name) << text;
  }

  // `text` is variables, the command's name and its options. '@' stands for the directory.
  MpirunLine read(const std::string& text) const {
    const Strings all =
        *shell_words(join(split(fmt::format("HOME=@ {} app", text), '@'), top_.native()));
    const auto command =
        std::ranges::find_if(all, [](const auto& word) { return word.starts_with("mpi"); });
    return read_mpirun_line({command + 1, all.end()}, {all.begin(), command},
                            *command == "mpirun" ? Dialect::open_mpi : Dialect::hydra, mpirun_table,
                            *command == "mpiexec.hydra");
  }

  // Gives the options that settings have added, sorted, or else the error.
  std::string inherited(const std::string& text) const {
    const MpirunLine line = read(text);
    if (line.all.error()) return without_directory(line.all.error()->message);
    std::set<std::string> options;
    for (const Option& option : mpirun_table.options()) {
      for (const auto& each : line.all.all(MpirunOption(option))) {
        if (each.is_inherited)
          options.emplace(trim(fmt::format("{} {}", option.name(), join(each.values, "="))));
      }
    }
    return without_directory(join(options, ", "));
  }

  std::string without_directory(std::string text) const {
    for (std::size_t at = 0; (at = text.find(top_.native())) != npos;)
      text.replace(at, top_.native().size(), 1, '@');
    return text;
  }

 private:
  std::filesystem::path top_;
};

TEST_F(MpirunSettings, EachSpellingGivesItsOption) {
  for (const auto& [line, options] : std::vector<std::pair<std::string, std::string>>{
           {"mpirun --prtemca plm_ssh_agent rsh", "launcher-exec rsh"},
           {"mpirun --gmca plm_rsh_args '-p 2'", "bootstrap-exec-args -p 2"},
           {"OMPI_MCA_plm_rsh_agent='ssh : rsh' mpirun", ""},
           {"OMPI_MCA_plm_rsh_agent=false mpirun", "launcher-exec false"},
           {"PRTE_MCA_prte_default_hostfile=~/h mpirun", "default-hostfile @/h"},
           {"OMPI_MCA_orte_default_hostfile=none mpirun", ""},
           {"mpirun --mca hwloc_base_cpu_list 0", "cpu-set 0"},
           {"HYDRA_HOST_FILE=f HYDRA_LAUNCHER_EXEC=false mpiexec",
            "hostfile f, launcher-exec false"},
           {"I_MPI_PERHOST=0 mpiexec", ""},
           {"OMPI_MCA_rmaps_base_oversubscribe=Yes mpirun", "oversubscribe"},
           {"OMPI_MCA_rmaps_base_oversubscribe=off mpirun", ""},
           {"PRTE_MCA_mapby=node:OVERSUBSCRIBE mpirun", "map-by node, oversubscribe"},
           {"OMPI_MCA_hwloc_base_binding_policy=none mpirun", "bind-to none"},
           {"mpirun --mca mca_base_env_list 'A=1;B'", "set-env A=1, set-env B"},
           {"OMPI_MCA_mca_base_env_list_delimiter=, mpirun --mca mca_base_env_list 'A=1;2,B=3'",
            "set-env A=1;2, set-env B=3"},
           {"mpirun --mca orte_abort_on_non_zero_status 0", "allow-nonzero-status"},
           {"mpirun --prtemca state_base_error_non_zero_exit true", ""},
           {"mpirun --mca ess_base_stream_buffering 0", "stream-buffering 0"},
           {"PBS_JOBID=1 mpirun --mca plm ^tm", "launcher ssh"},
           {"PE_HOSTFILE=f mpirun --mca plm rsh", ""},
           {"SLURM_JOB_ID=1 mpirun --mca ras ^slurm", "host localhost:*"},
           {"mpirun --mca ras ^slurm --mca btl self --mca oob_tcp_if_include lo", ""},
           {"HYDRA_ENV=none HYDRA_BINDING=core mpiexec", "bind-to core, genvnone"},
           {"HYDRA_LAUNCHER_EXTRA_ARGS=--external-launcher mpiexec", ""},
           {"HYDRA_LAUNCHER=ssh HYDRA_BOOTSTRAP=slurm mpiexec", "launcher ssh"},
           {"I_MPI_PIN_DOMAIN=omp:compact OMP_NUM_THREADS=4 mpiexec", "binding domain=4:compact"},
           {"I_MPI_PIN_DOMAIN=[3,0x1C] mpiexec", "binding map=0+1,2+3+4"},
           {"I_MPI_PIN_DOMAIN=auto I_MPI_PIN=on mpiexec", ""},
           {"I_MPI_PIN=0 mpiexec -genv I_MPI_PIN_DOMAIN socket", "binding pin=0;domain=socket"},
           {"mpiexec -env OMP_NUM_THREADS 2 -env I_MPI_PIN_DOMAIN omp", "binding domain=2"},
           {"mpiexec -env I_MPI_PIN_DOMAIN core other :", ""},
           {"OMPI_MCA_rmaps_base_inherit=1 mpirun", ""},
           {"I_MPI_PIN_PROCESSOR_LIST=7,0-2 mpiexec", "binding map=7,0,1,2"},
           {"I_MPI_PIN_PROCS=allcores:map=scatter mpiexec", "binding cell=core;map=scatter"},
           {"I_MPI_HYDRA_BRANCH_COUNT=0 I_MPI_JOB_TIMEOUT=5 mpiexec",
            "timeout 5, tree-width 4096"}})
    EXPECT_EQ(inherited(line), options) << line;
}

TEST_F(MpirunSettings, AnOptionDisplacesTheSettingsThatRivalIt) {
  EXPECT_EQ(inherited("PRTE_MCA_mapby=node:oversubscribe mpirun --byslot"), "oversubscribe");
  EXPECT_EQ(inherited("PRTE_MCA_mapby=:oversubscribe mpirun --nooversubscribe"), "");
  EXPECT_EQ(inherited("OMPI_MCA_orte_rankfile=r mpirun --map-by node"), "");
  EXPECT_EQ(inherited("OMPI_MCA_orte_default_dash_host=a mpirun --hostfile h"), "");
  EXPECT_EQ(inherited("OMPI_MCA_orte_default_hostfile=h OMPI_MCA_orte_default_dash_host=a mpirun"),
            "default-hostfile h, host a");
  EXPECT_EQ(inherited("HYDRA_HOST_FILE=h mpiexec other : -host b"), "hostfile h");
  EXPECT_EQ(inherited("HYDRA_HOST_FILE=h mpiexec other : -hosts b"), "");
  EXPECT_EQ(inherited("HYDRA_ENV=none mpiexec -genvall"), "");
}

TEST_F(MpirunSettings, SourcesCountInOpenMpisOrder) {
  const auto agent_is = [&](const std::string& line, const std::string& agent) {
    EXPECT_EQ(read("PATH=@/ompi4/bin " + line).all.text_or("launcher-exec"), agent) << line;
  };
  for (const char* file : {"ompi4/etc/openmpi-mca-params.conf", ".openmpi/mca-params.conf",
                           "ompi4/etc/prte-mca-params.conf", ".prte/mca-params.conf"}) {
    write(file, fmt::format("plm_rsh_agent = earlier\nplm_rsh_agent = {}\n", file));
    agent_is("mpirun", file);
  }
  agent_is("RAMIFY_SSH=own mpirun", "");
  write("a", "--mca plm_rsh_agent a\n");
  write("b", "plm_ssh_agent=b\n");
  agent_is("mpirun --am @/b", "b");
  agent_is("mpirun --am @/b --tune @/a,@/b", "a");
  agent_is("OMPI_MCA_plm_rsh_agent=ompi mpirun --tune @/a", "ompi");
  agent_is("PRTE_MCA_plm_ssh_agent=prte OMPI_MCA_plm_rsh_agent=ompi mpirun", "prte");
  agent_is("PRTE_MCA_plm_ssh_agent=prte mpirun --mca plm_rsh_agent typed", "typed");
  agent_is("OPAL_PREFIX=@/ompi5 OMPI_MCA_plm_rsh_agent=ompi mpirun", ".prte/mca-params.conf");
  write("ompi4/etc/openmpi-mca-params-override.conf", "plm_rsh_agent=site\n");
  agent_is("mpirun --mca plm_rsh_agent typed -launcher-exec typed", "site");
}

TEST_F(MpirunSettings, NamedFilesReplaceTheUsualOnes) {
  write(".openmpi/mca-params.conf", "orte_tag_output = 1\n");
  write("a", "rmaps_base_bynode = 1\n");
  EXPECT_EQ(inherited("mpirun --mca mca_param_files @/missing,@/a"), "map-by node");
  EXPECT_EQ(inherited("OMPI_MCA_mca_base_param_files=none mpirun"), "");
  EXPECT_EQ(inherited("OMPI_MCA_orte_tag_output=0 mpirun"), "");
}

TEST_F(MpirunSettings, TheInstallationsHostfileCountsIfItNamesAHost) {
  write("ompi4/etc/openmpi-default-hostfile", "# None yet.\n\n");
  EXPECT_EQ(inherited("PATH=@/ompi4/bin mpirun"), "");
  write("ompi4/etc/openmpi-default-hostfile", "a slots=2\n");
  EXPECT_EQ(inherited("PATH=@/ompi4/bin mpirun"),
            "default-hostfile @/ompi4/etc/openmpi-default-hostfile");
  EXPECT_EQ(inherited("PATH=@/ompi4/bin mpirun --mca orte_default_hostfile none"), "");
}

TEST_F(MpirunSettings, AFileReadsAsPeopleSaveIt) {
  write(
      ".openmpi/mca-params.conf",
      "\xEF\xBB\xBF# Mine\r\n\r\n\tPLM_RSH_ARGS\t= \"-o A=b\"  # why\r\n/* orte_xterm = 1\r\n*/\r\n"
      "// orte_xterm = 1\r\nrmaps_base_n_pernode=2 # each\r\n-x A=1\r\nbtl = ^uct");
  EXPECT_EQ(inherited("mpirun"), "bootstrap-exec-args -o A=b, npernode 2, set-env A=1");
  EXPECT_THAT(read("mpirun").all.warnings(), testing::IsEmpty());
}

TEST_F(MpirunSettings, OnlyATuningFileIsPassedToTheRanks) {
  write("t", "--mca btl self -x A=file\npml = ob1\n");
  EXPECT_EQ(inherited("mpirun --tune @/t"), "mca btl=self, mca pml=ob1, set-env A=file");
  const MpirunLine line = read("mpirun -x A=typed --mca btl tcp --tune @/t");
  EXPECT_EQ(line.all.all("mca").back().values.back(), "tcp");
  EXPECT_EQ(line.first.text("set-env"), "A=typed");
  write("intel.dat", std::string("\1\0\2", 3));
  EXPECT_EQ(inherited("mpiexec -tune @/intel.dat"), "genv I_MPI_TUNING_BIN=@/intel.dat");
}

TEST_F(MpirunSettings, EachLauncherIsSteeredByItsOwnFiles) {
  write(".openmpi/mca-params.conf", "orte_default_hostfile = h\n");
  write(".mpiexec.hydra.conf", "-hosts a\n");
  write(".mpiexec.conf", "-hosts b\n-l\n-n 2 -ppn 2 program\n");
  EXPECT_EQ(inherited("mpirun"), "default-hostfile h");
  EXPECT_EQ(inherited("mpiexec --oversubscribe"), "default-hostfile h");
  EXPECT_EQ(inherited("PATH=@/ompi4/bin:@/mpich/bin mpiexec"), "default-hostfile h");
  EXPECT_EQ(inherited("HYDRA_HOST_FILE=f mpiexec"), "default-hostfile h, host a, prepend-rank");
  EXPECT_EQ(inherited("mpiexec -ppn 1"), "host a, prepend-rank");
  EXPECT_EQ(inherited("PATH=@/mpich/bin:@/ompi4/bin mpirun"), "host a, prepend-rank");
  EXPECT_EQ(inherited("PATH=@/ompi4/bin mpiexec.hydra"), "host a, prepend-rank");
  EXPECT_EQ(inherited("mpirun -noconf"), "");
}

TEST_F(MpirunSettings, FewOfAnotherLaunchersVariablesCount) {
  EXPECT_EQ(
      inherited("OMPI_MCA_orte_xterm=1 PRTE_MCA_mapby=node OMPI_MCA_plm_rsh_agent=a mpiexec -l"),
      "launcher-exec a");
  EXPECT_EQ(inherited("HYDRA_ENV=none MPIEXEC_TIMEOUT=5 mpirun -H a"), "timeout 5");
  EXPECT_EQ(inherited("PRTE_MCA_mapby=node mpiexec"), "map-by node");
}

TEST_F(MpirunSettings, ErrorsAndWarningsSayWhereASettingCameFrom) {
  using testing::ElementsAre, testing::HasSubstr, testing::StartsWith;
  EXPECT_EQ(inherited("OMPI_MCA_orte_xterm=1 mpirun"),
            "OMPI_MCA_orte_xterm: Make xterm the program");
  EXPECT_EQ(inherited("I_MPI_GTOOL=gdb mpiexec"), "I_MPI_GTOOL: Put the tool before the program");
  EXPECT_EQ(inherited("mpirun --mca orte_tag_output maybe"),
            "--mca orte_tag_output: 'maybe' is neither on nor off. Write 1 or 0");
  EXPECT_THAT(inherited("mpirun --mca orte_launch_agent 'enter orted'"), HasSubstr("not started"));
  EXPECT_THAT(inherited("mpirun --mca orte_allocation_required 1"), HasSubstr("within a job"));
  EXPECT_EQ(inherited("mpirun --mca orte_launch_agent /bin/orted --mca orte_xml_output false"), "");
  EXPECT_THAT(read("mpirun --mca plm_rsh_agnet a").all.warnings(),
              ElementsAre(StartsWith("--mca plm_rsh_agnet is ignored")));

  write(".openmpi/mca-params.conf", "orte_default_hostfile = h\norte_xterm = 0-3\nnonsense\n");
  EXPECT_EQ(inherited("mpirun"),
            "@/.openmpi/mca-params.conf:2: orte_xterm: Make xterm the program");
  EXPECT_THAT(read("mpirun --mca orte_xterm ''").all.warnings(),
              ElementsAre(HasSubstr("conf:3: this line is skipped")));
  EXPECT_THAT(inherited("I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=0 mpiexec -l"), HasSubstr("taskset"));
  EXPECT_EQ(inherited("I_MPI_PIN=off I_MPI_PIN_PROCESSOR_EXCLUDE_LIST=1 mpiexec -l"), "");
}

TEST(MpirunParameters, NoRowHidesAnotherOrGivesAnOptionThatDoesNotWork) {
  for (const Parameter& parameter : parameter_table()) {
    for (const std::string_view name : words(parameter.names))
      EXPECT_EQ(find_parameter(name), &parameter) << name;
    for (const Option& option : mpirun_table.options()) {
      if (parameter.option == MpirunOption(option)) {
        EXPECT_EQ(option.support, Support::works) << parameter.names;
      }
    }
  }
}

TEST_F(MpirunSettings, TheRemoteShellIsTheFirstInstalledWithAllItsArguments) {
  const auto command_for = [&](const std::string& line) {
    spec::InvocationContext caller{.environment = {"PATH=/bin:/usr/bin", "RAMIFY_SSH_ARGS=-q"}};
    EXPECT_TRUE(choose_remote_shell(read(line).all, caller.environment));
    return join(spec::choose_remote_shell({}, caller).shell.command, "|");
  };
  EXPECT_EQ(command_for("mpirun --mca plm_rsh_agent 'missing -a : sh -J gate:22'"),
            "sh|-J|gate:22|-q");
  EXPECT_EQ(command_for("mpirun --mca plm_rsh_agent missing:sh"), "sh|-q");
  EXPECT_EQ(command_for("mpiexec -enable-x -bootstrap-exec-args \"-o 'A=b c'\""),
            "ssh|-X|-o|A=b c|-q");
  EXPECT_EQ(command_for("mpiexec -bootstrap slurm -bootstrap-exec srun"), "ssh|-q");
  EXPECT_EQ(command_for("HYDRA_LAUNCHER=slurm HYDRA_LAUNCHER_EXTRA_ARGS=--overlap mpiexec"),
            "ssh|-q");
  EXPECT_EQ(command_for("HYDRA_BOOTSTRAP=slurm HYDRA_LAUNCHER_EXTRA_ARGS=-4 mpiexec -launcher ssh"),
            "ssh|-4|-q");
  EXPECT_EQ(command_for("HYDRA_BOOTSTRAP=slurm mpirun --mca plm_rsh_args -4"), "ssh|-4|-q");
}

}  // namespace
}  // namespace ramify::cmd::mpirun
