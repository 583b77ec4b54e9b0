// The option parser of the compatible commands, and the typed ids by which options are read.

#include <gmock/gmock.h>

#include <type_traits>

#include "launcher/cmd/mpirun/option_table.h"
#include "launcher/cmd/slurm/job_option_tables.h"
#include "launcher/cmd/slurm/query_option_tables.h"

namespace ramify::cmd {
namespace {

// Whether the name compiles as an id.
template <class Id, const auto& Name>
concept Accepts = requires { typename std::bool_constant<Id(Name).name().empty()>; };

constexpr char main_name[] = "ntasks-per-node";
constexpr char typo[] = "ntasks-per-nod";
constexpr char alias[] = "tasks-per-node";
constexpr char letter[] = "n";
constexpr char of_squeue[] = "noheader";
constexpr char of_mpirun[] = "map-by";

static_assert(Accepts<slurm::JobOption, main_name>);
static_assert(!Accepts<slurm::JobOption, typo>);
static_assert(!Accepts<slurm::JobOption, alias> && !Accepts<slurm::JobOption, letter>);
static_assert(Accepts<slurm::QueryOption, of_squeue> && !Accepts<slurm::JobOption, of_squeue>);
static_assert(Accepts<mpirun::MpirunOption, of_mpirun> && !Accepts<slurm::JobOption, of_mpirun>);
static_assert(!std::is_constructible_v<slurm::JobOption, std::string_view>);

TEST(OptionParser, EveryNameOfAnOptionIsReadByItsMainName) {
  slurm::JobOptions options(slurm::srun_table);
  const std::vector<std::string> line{"-ln2", "--tasks-per-node", "1", "--job-n=x", "hostname"};
  EXPECT_THAT(options.add_gnu_words(line), testing::ElementsAre("hostname"));
  EXPECT_TRUE(options.has("label"));
  EXPECT_EQ(options.count("ntasks"), 2U);
  EXPECT_EQ(options.count("ntasks-per-node"), 1U);
  EXPECT_EQ(options.text("job-name"), "x");
  EXPECT_FALSE(options.error());
}

TEST(OptionParser, TheCommandLineOverridesVariables) {
  slurm::JobOptions options(slurm::srun_table);
  options.add_variables(std::vector<std::string>{"SLURM_NTASKS=4", "SLURM_MEM_PER_NODE=10"});
  options.add_gnu_words(std::vector<std::string>{"-n2", "--mem-per-cpu=1"});
  EXPECT_EQ(options.text("ntasks"), "2");
  EXPECT_EQ(options.spelling("mem"), "SLURM_MEM_PER_NODE");
  EXPECT_TRUE(options.is_inherited("mem"));
  EXPECT_TRUE(options.overrides("mem-per-cpu", "mem"));
}

}  // namespace
}  // namespace ramify::cmd
