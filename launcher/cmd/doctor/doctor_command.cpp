#include "launcher/cmd/doctor/doctor_command.h"

#include <unistd.h>

#include "base/environment.h"
#include "base/ids.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/doctor/doctor.h"
#include "launcher/cmd/doctor/targets.h"
#include "launcher/spec/hostfile.h"

namespace ramify::cmd::doctor {
namespace {

struct DoctorOptions {
  spec::HostTable table;
  std::optional<std::uint32_t> virtual_count;
  HostOptions hosts;
  Command program;
  Command compiler;
  std::optional<Duration> timeout;
  bool as_json = false;
};

// A command is split at spaces, unless it is the path of a file.
Result<Command> parse_command(const std::string& text) {
  if (trim(text).empty()) return fail("it names no command");
  const auto parts = words(text, access(text.c_str(), F_OK) == 0 ? "" : whitespace);
  return Command(parts.begin(), parts.end());
}

void declare_doctor_options(Parser& parser, DoctorOptions& options) {
  parser.group("Hosts");
  parser.option("-H,--hosts", "LIST", std::bind_front(&spec::HostTable::add_list, &options.table),
                "Such as n[01-04],big:8 (default: all that 'ramify run' has)");
  parser.option("--hostfile", "FILE", std::bind_front(&spec::HostTable::add_file, &options.table),
                "In the syntax of Open MPI, Hydra or PBS");
  parser.option("--config", "FILE", read_text(options.hosts.config_file),
                "Compare with a slurm.conf, and check its nodes");
  declare_state_option(parser, options.hosts.state);
  parser.count_or_flag(
      "--virtual-hosts", spec::max_virtual_hosts,
      [&](std::optional<std::uint32_t> count) {
        options.virtual_count = count;
        options.hosts.are_virtual = true;
      },
      "Emulate this many hosts here, or the named ones");
  parser.option("--ranks-per-node,--ntasks-per-node", "COUNT",
                read_count(options.hosts.slots, max_ranks_per_host),
                "Try up to this many (default: each host's slots or CPUs)");

  parser.group("The test runs");
  parser.option("--program", "PROGRAM", read_with(options.program, parse_command),
                "Run this in place of an MPI hello");
  parser.option("--mpicc", "COMMAND", read_with(options.compiler, parse_command),
                "Build the hello with this (default: $MPICC, or mpicc)");
  parser.option("--timeout", "TIME", read_duration(options.timeout),
                "How long each may take (default: learnt as they go)");
  parser.flag("--json", options.as_json, "Answer in JSON");
}

Status finish_options(DoctorOptions& options, Words operands) {
  if (!operands.empty() && options.program.empty()) {
    return fail("unexpected {}. Name hosts with -H, and a program with --program",
                quote(operands.front()));
  }
  options.program.insert(options.program.end(), operands.begin(), operands.end());
  if (options.timeout == Duration::zero())
    return fail("--timeout: it takes a limit above 0 to tell that a run hangs");
  options.hosts.named = options.table.hosts();
  if (options.virtual_count && !options.hosts.named.empty())
    return fail("with a number, --virtual-hosts makes its own hosts. Leave out the one or -H");
  for (std::uint32_t i = 1; i <= options.virtual_count; ++i)
    options.hosts.named.push_back({fmt::format("v{}", i)});
  return {};
}

}  // namespace

int doctor_command(Words arguments) {
  DoctorOptions options{.compiler = parse_command(getenv_or("MPICC")).value_or(Command{"mpicc"})};
  Parser parser("ramify doctor", "Find the host, and the layer, that keep MPI jobs from running.",
                "[-- ARGUMENT...]", "The arguments are for --program. See 'man ramify-doctor'.");
  declare_doctor_options(parser, options);
  return parser.run(arguments, [&](Words operands) -> Result<int> {
    const auto caller =
        finish_options(options, operands).and_then(spec::InvocationContext::capture);
    if (!caller) return fail(caller.error());
    return find_targets(options.hosts, *caller).map([&](DoctorConfig config) {
      config.timeout = options.timeout;
      config.environment = caller->environment;
      return run_doctor(std::move(config), options.program, options.compiler, options.as_json,
                        *caller);
    });
  });
}

}  // namespace ramify::cmd::doctor
