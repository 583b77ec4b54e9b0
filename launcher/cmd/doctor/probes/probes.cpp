#include "launcher/cmd/doctor/probes/probes.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <map>

#include "base/file.h"
#include "base/step_result.h"

namespace ramify::cmd::doctor::probes {
namespace {

// The program runs from a memfd, so the host needs no writable directory and keeps nothing.
Status run_program_from_stdin(Words) {
  const auto bytes = read_to_end(STDIN_FILENO);
  if (!bytes) return fail("cannot read the hello: {}", bytes.error().message);
  std::string name = "hello";
  const std::array<char*, 2> arguments{name.data()};
  const Fd program = make_memory_file(*bytes);
  fexecve(program.get(), arguments.data(), environ);
  return fail(
      "cannot run the hello from memory: {}. Build it on a shared file system, by setting "
      "XDG_CACHE_HOME",
      errno_text());
}

}  // namespace

int probe_command(Words arguments) {
  static const std::map<std::string_view, Status (*)(Words)> probes{
      {"facts", probe_host},      {"libraries", probe_libraries},
      {"pmi", probe_pmi},         {"pmix", probe_pmix},
      {"network", probe_network}, {"exec-stdin", run_program_from_stdin}};
  if (arguments.empty() || !probes.contains(arguments.front()) || !std::getenv("RAMIFY_RANK"))
    return print_error({"'ramify probe' is for the ranks that 'ramify doctor' starts"});
  const Status done = probes.at(arguments.front())(arguments.subspan(1));
  return done ? 0 : print_result({1, done.error().message});
}

}  // namespace ramify::cmd::doctor::probes
