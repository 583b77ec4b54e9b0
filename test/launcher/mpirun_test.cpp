// How mpirun turns its options into a JobSpec, and where that puts the ranks.

#include <gmock/gmock.h>

#include "launcher/cmd/mpirun/host_map.h"
#include "launcher/spec/placement.h"

namespace ramify::cmd::mpirun {
namespace {

using testing::ElementsAre;

// Returns each rank's host, or else the error.
std::string hosts_of_ranks(std::string_view text, Dialect by_name = Dialect::open_mpi,
                           const Strings& environment = {}) {
  MpirunLine line = read_mpirun_line(*shell_words(text), environment);
  const Mapping mapping = read_mapping(line.all);
  std::vector<slurm::SharedFile> files;
  spec::JobSpec spec = resolve_mpirun(line, mapping, {}, files);
  if (line.all.error()) return line.all.error()->message;
  const HostList hosts =
      read_hosts(line, std::vector<spec::Node>{{"j", 2}, {"k", 1}}, "here").value();
  const spec::Allocation allocation{HostMap(line, mapping, hosts, by_name).distribute(spec)};
  const auto placement = spec::place_ranks(spec, allocation);
  if (!placement) return placement.error().message;
  std::string names;
  for (std::uint32_t rank = 0; rank < placement->layout.size(); ++rank)
    names += placement->hosts[number(placement->layout.host_of(Rank{rank}))];
  return names;
}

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

TEST(Mpirun, CountsTheUnitThatThePolicyNames) {
  MpirunLine line = read_mpirun_line(*shell_words("-H a --npersocket 2 --mem-bind local app"), {});
  const Mapping mapping = read_mapping(line.all);
  const HostList hosts = read_hosts(line, {}, "here").value();
  HostMap map(line, mapping, hosts, Dialect::open_mpi);
  ASSERT_TRUE(map.needs_topology({}));
  TopologyCounts counts{};
  counts[Binding::SOCKET] = 3;
  map.set_topology({counts});
  EXPECT_EQ(map.entries_of(hosts.shared).at(0).slots, 6U);
  EXPECT_EQ(mapping.binding.memory(), Binding::LOCAL);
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
