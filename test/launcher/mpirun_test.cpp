// How mpirun turns its options into a JobSpec, and where that puts the ranks.

#include <gmock/gmock.h>

#include "test/launcher/mpirun_placement.h"

namespace ramify::cmd::mpirun {
namespace {

using testing::ElementsAre;

TEST(Mpirun, TheSpellingChoosesTheDialect) {
  EXPECT_EQ(hosts_of_ranks("-hosts a,b -n 3 app"), "aba");
  EXPECT_EQ(hosts_of_ranks("-H a,b -n 3 --oversubscribe app", Dialect::hydra), "aab");
  EXPECT_THAT(hosts_of_ranks("-H a,b -n 3 app"), testing::StartsWith("3 ranks do not fit"));
  EXPECT_EQ(hosts_of_ranks("app"), "jjk");
  EXPECT_EQ(hosts_of_ranks("-n 4 app"), "jjkj");
  EXPECT_EQ(hosts_of_ranks("-n 1 -H a x : -n 2 -H b:2 y"), "abb");
}

TEST(Mpirun, OlderOptionsMeanWhatTheNewerOnesDo) {
  EXPECT_EQ(hosts_of_ranks("-H a:2,b:2 --bynode app"), "abab");
  EXPECT_EQ(hosts_of_ranks("-H a:2,b:2 --pernode app"), "ab");
  EXPECT_EQ(hosts_of_ranks("-host a:2,b:2 -rr -n 3 app"), "aba");
}

TEST(Mpirun, AnOptionOverridesAParameterWhichOverridesAVariable) {
  const Strings by_node{"OMPI_MCA_rmaps_base_mapping_policy=node"};
  const auto with = [&](const std::string& options) {
    return hosts_of_ranks("-H a:2,b:2 " + options + " app", Dialect::open_mpi, by_node);
  };
  EXPECT_EQ(with(""), "abab");
  EXPECT_EQ(with("--mca rmaps_base_mapping_policy slot"), "aabb");
  EXPECT_EQ(with("--mca rmaps_base_mapping_policy slot --map-by node"), "abab");
}

TEST(Mpirun, OnlyAFileThatAllRanksShareIsOpenedByTheLauncher) {
  MpirunLine line = read_mpirun_line(
      *shell_words("-genv A 1 -outfile-pattern out -errfile-pattern e.%r -env B=2 app"), {});
  std::vector<slurm::SharedFile> files;
  const spec::JobSpec spec = resolve_mpirun(line, {}, {.directory = "/home"}, files);
  EXPECT_THAT(files, ElementsAre(testing::Field(&slurm::SharedFile::path, "out")));
  EXPECT_EQ(spec.tasks.programs[0].options.wrapper().errors().file(), "/home/e.%t");
  EXPECT_THAT(spec.tasks.variables, ElementsAre("A=1"));
  EXPECT_THAT(spec.tasks.programs[0].variables, ElementsAre("B=2"));
}

}  // namespace
}  // namespace ramify::cmd::mpirun
