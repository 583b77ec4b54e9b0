#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <exception>
#include <vector>

#include "base/text.h"
#include "launcher/agent/keeper.h"
#include "launcher/agent/valet.h"
#include "launcher/cli/commands.h"
#include "launcher/compat/census.h"
#include "launcher/compat/commands.h"
#include "launcher/doctor/probes/probes.h"
#include "launcher/inspect/tracer.h"
#include "launcher/node/daemon.h"
#include "launcher/node/porter.h"
#include "launcher/process/loader_variables.h"
#include "launcher/site/pbs_relay.h"
#include "launcher/site/torch.h"
#include "launcher/step/verdict.h"
#include "tree/handshake.h"

namespace ramify {
namespace {

constexpr std::string_view usage = R"(Ramify starts parallel programs and wires up their MPI ranks.

Usage: ramify run [OPTION...] PROGRAM [ARGUMENT...]
       ramify COMMAND --help
       ramify --version

Launching
  run               Start a parallel program
  ps, stacks        List a running step's ranks; show where each is
  timeline          Draw where a launch's time went
  doctor            Find the host, and the layer, at fault
  env               Put Ramify's srun, sbatch and mpirun first on PATH
A cluster
  config            Check a configuration file, or detect one
  up, down          Start and end a cluster
  nodes             List its nodes
  drain, resume     Take nodes out of service, and put them back
  reserve           Keep nodes for some jobs
Its queue
  submit, alloc     Queue a script; hold nodes for a command
  jobs              List the jobs, or draw them against time
  explain, log      Say what a job waits for; tell its story
  wait, cancel      Wait for jobs; end them
  hold, release     Keep jobs from starting; let them
  bcast, adopt      Copy a file to the nodes; put a process into a job

Try:   ramify run -n 4 ./hello
       ramify run -H n1:2,n2:2 ./hello
       ramify up -- ramify run -n 2 ./hello
)";

struct Command {
  std::string_view name;
  int (*run)(Words);
  bool is_for_users = true;
};

constexpr auto commands = std::to_array<Command>({
    {"run", run_command},
    {"ps", ps_command},
    {"stacks", stacks_command},
    {"timeline", timeline_command},
    {"doctor", doctor_command},
    {"env", compat::env_command},
    {"config", config_command},
    {"up", up_command},
    {"down", down_command},
    {"nodes", nodes_command},
    {"drain", drain_command},
    {"resume", resume_command},
    {"reserve", reserve_command},
    {"submit", submit_command},
    {"alloc", alloc_command},
    {"jobs", jobs_command},
    {"explain", explain_command},
    {"log", log_command},
    {"wait", wait_command},
    {"cancel", cancel_command},
    {"hold", hold_command},
    {"release", release_command},
    {"bcast", bcast_command},
    {"adopt", adopt_command},
    {"agent", [](Words) { return run_keeper(); }, false},
    {"node", [](Words) { return cluster::run_node_daemon(); }, false},
    {"receive", receive_command, false},
    {"survey", survey_command, false},
    {"probe", doctor::probe_command, false},
    {"census", compat::census_command, false},
    {"free-port", [](Words) { return site::tell_free_port(); }, false},
    {"porter", [](Words) { return cluster::run_porter(); }, false},
    {"pbs-relay", site::run_pbs_relay, false},
    {"pbs-task", site::run_pbs_task, false},
    {"valet", run_valet, false},
    {"trace", inspect::run_tracer, false},
    {"manual", compat::manual_command, false},
});

[[gnu::used, gnu::section(".preinit_array")]] constexpr auto* first_of_all =
    start_without_callers_libraries;

// A descriptor of ours must never land on a number that the caller left closed. Writing to one
// still fails.
void fill_standard_descriptors() {
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(fd, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

int refuse(std::string_view word) {
  std::vector<std::string_view> names;
  for (const Command& command : commands) {
    if (command.is_for_users) names.push_back(command.name);
  }
  return complain({fmt::format(
      "there is no command {}; the nearest is '{}'. To start a program, use 'ramify run'",
      quote(word), nearest(word, names))});
}

int dispatch(Words arguments) {
  if (arguments.empty()) {
    fmt::print(stderr, "{}", usage);
    return status::own_failure;
  }
  const std::string& word = arguments.front();
  if (const auto* command = std::ranges::find(commands, word, &Command::name);
      command != commands.end()) {
    return command->run(arguments.subspan(1));
  }
  if (word == "--version" || word == "-V") {
    fmt::print("ramify {}\n", tree::version());
  } else if (word == "--help" || word == "-h" || word == "help") {
    fmt::print("{}", usage);
  } else {
    return refuse(word);
  }
  return 0;
}

}  // namespace
}  // namespace ramify

int main(int argc, char** argv) {
  try {
    ramify::fill_standard_descriptors();
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    const auto status =
        ramify::compat::run_as(std::filesystem::path(argv[0]).filename().native(), arguments);
    return status ? *status : ramify::dispatch(arguments);
  } catch (const std::exception& error) {
    return ramify::complain({error.what()});
  }
}
