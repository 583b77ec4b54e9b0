// The MPI_UNIVERSE_SIZE that mpirun's options give. The values are those of Hydra and Open MPI.

#include <string>
#include <vector>

#include "launcher/cmd/mpirun/pmi_options.h"
#include "launcher/spec/plan.h"
#include "test/support.h"

namespace ramify::cmd::mpirun {
namespace {

// Returns the size for PMI and then for PMIx, of 6 ranks on these nodes, or else the error.
std::string universe_of(std::string_view line, bool oversubscribes = false,
                        const std::vector<spec::Node>& nodes = {{"a", 3}, {"b", 1}}) {
  MpirunOptions options(mpirun_table);
  options.add_mpirun_words(*shell_words(line));
  spec::JobSpec step{.tasks = {.programs = {{.command = {"true"}, .ranks = 6}}}};
  step.resources.request.set_oversubscribe(true);
  read_pmi_options(options, oversubscribes, step.tasks);
  if (options.error()) return options.error()->message;
  const spec::Allocation allocation{nodes};
  const proto::UniverseSize& wanted = step.tasks.options.universe_size();
  const std::string size = std::to_string(
      spec::make_world(allocation, spec::place_ranks(step, allocation).value(), {}, wanted)
          .universe_size);
  return fmt::format("{} {}", wanted.is_for_pmix_only() ? "none" : size, size);
}

TEST(UniverseSize, IsWhatEachMpisOwnLauncherGives) {
  EXPECT_EQ(universe_of("", false, {{"a", 4}, {"b", 5}}), "none 9");
  EXPECT_EQ(universe_of(""), "none 6");
  EXPECT_EQ(universe_of("", true), "none 4");
  EXPECT_EQ(universe_of("-usize INFINITE"), "none 6");
  EXPECT_EQ(universe_of("-usize SYSTEM"), "4 4");
  EXPECT_EQ(universe_of("-usize system", false, {{"localhost"}}), "1 1");
  EXPECT_EQ(universe_of("-usize 9"), "9 9");
  EXPECT_EQ(universe_of("-usize 2"), "2 2");
}

TEST(UniverseSize, RefusesWhatIsNoSize) {
  for (const char* line : {"-usize 0", "-usize -1", "-usize many", "-usize 99999999999"})
    EXPECT_THAT(universe_of(line), HasSubstr("neither a count above 0, nor SYSTEM or INFINITE"));
}

}  // namespace
}  // namespace ramify::cmd::mpirun
