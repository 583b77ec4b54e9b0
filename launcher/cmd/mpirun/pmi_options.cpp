#include "launcher/cmd/mpirun/pmi_options.h"

#include <algorithm>
#include <string>

#include "launcher/cmd/mpirun/singleton.h"

namespace ramify::cmd::mpirun {
namespace {

// Programs that speak PMI-1 or PMI-2 are MPICH's or Intel MPI's, whose launchers give no size
// unless they are asked to. Those that speak PMIx are Open MPI's, whose launcher gives the slots.
proto::UniverseSize read_universe_size(MpirunOptions& options, bool oversubscribes) {
  proto::UniverseSize size;
  if (oversubscribes) size.set_rule(proto::UniverseSize::SLOTS);
  const std::string text = options.text_or("usize", "infinite");
  const std::string word = lowercase(trim(text));
  if (word == "infinite") {
    size.set_is_for_pmix_only(true);
  } else if (word == "system") {
    size.set_rule(proto::UniverseSize::STATED_SLOTS);
  } else if (const auto count = parse_number<int>(word); count && *count > 0) {
    size.set_rule(proto::UniverseSize::FIXED);
    size.set_count(*count);
  } else {
    options.refuse(
        "usize", fmt::format("{} is neither a count above 0, nor SYSTEM or INFINITE", quote(text)));
  }
  return size;
}

}  // namespace

void read_pmi_options(MpirunOptions& options, bool oversubscribes, spec::Tasks& tasks) {
  *tasks.options.mutable_universe_size() = read_universe_size(options, oversubscribes);
  tasks.options.set_uses_pmi_port(options.has("pmi-port"));
  const auto runs_proxy = [](const spec::Program& program) {
    return program.command.size() > 1 && program.command[1] == singleton_proxy_command;
  };
  if (options.has("pmi_args") && !std::ranges::all_of(tasks.programs, runs_proxy))
    options.refuse("pmi_args", "it is for an MPI program that starts mpiexec itself. Leave it out");
}

}  // namespace ramify::cmd::mpirun
