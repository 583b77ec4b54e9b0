#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdio>
#include <exception>
#include <vector>

#include "base/os/loader_variables.h"
#include "base/step_result.h"
#include "base/text.h"
#include "base/version.h"
#include "launcher/agent/keeper.h"
#include "launcher/agent/singleton_proxy.h"
#include "launcher/agent/wrapper/rank_wrapper.h"
#include "launcher/cache/own_entry.h"
#include "launcher/cmd/doctor/doctor_command.h"
#include "launcher/cmd/doctor/probes/probes.h"
#include "launcher/cmd/mpirun/commands.h"
#include "launcher/cmd/parsed_options.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/slurm/commands.h"
#include "launcher/cmd/timeline/timeline_command.h"
#include "launcher/container/batch_script.h"
#include "launcher/controller/reloader.h"
#include "launcher/controller/startup.h"
#include "launcher/farm/task_runner.h"
#include "launcher/node/daemon_command.h"
#include "launcher/node/slurm_proxy.h"
#include "launcher/node/step_keeper.h"
#include "launcher/overlay/bring_command.h"
#include "launcher/resources/pbs_relay.h"
#include "launcher/stacks/tracer.h"

namespace ramify {
namespace {

constexpr std::string_view usage = R"(Ramify starts parallel programs and wires up their MPI ranks.

Usage: ramify run [OPTION...] PROGRAM [ARGUMENT...]
       ramify COMMAND --help
       ramify --version

Launching
  run               Start a parallel program
  farm              Run each line of a file as a task
  ps, stacks        List a running step's ranks; show where each is
  timeline          Draw where a launch's time went
  doctor            Find the host, and the layer, at fault
  cache             List or clear what has been brought to this host
  env               Put Ramify's srun, sbatch and mpirun first on PATH
A cluster
  config            Check a configuration file, or detect one
  up, down          Start and end a cluster
  reload, backup    Move it to a changed file or a new Ramify; copy its queue
  nodes             List its nodes
  drain, resume     Take nodes out of service, and put them back
  reserve           Keep nodes for some jobs
Its queue
  submit, alloc     Queue a script; hold nodes for a command
  jobs              List the jobs, or draw them against time
  explain, log      Say what a job waits for; list its events
  wait, cancel      Wait for jobs; end them
  hold, release     Keep jobs from starting; let them
  bcast, adopt      Copy a file to the nodes; put a process into a job
Its history
  usage             Sum up what jobs were given and used
  prune             Forget old jobs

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
    {"run", cmd::native::run_command},
    {"farm", cmd::native::farm_command},
    {"ps", cmd::native::ps_command},
    {"stacks", cmd::native::stacks_command},
    {"timeline", cmd::timeline::timeline_command},
    {"doctor", cmd::doctor::doctor_command},
    {"cache", cmd::native::cache_command},
    {"env", cmd::slurm::env_command},
    {"config", cmd::native::config_command},
    {"up", cmd::native::up_command},
    {"down", cmd::native::down_command},
    {"reload", cmd::native::reload_command},
    {"backup", cmd::native::backup_command},
    {"nodes", cmd::native::nodes_command},
    {"drain", cmd::native::drain_command},
    {"resume", cmd::native::resume_command},
    {"reserve", cmd::native::reserve_command},
    {"submit", cmd::native::submit_command},
    {"alloc", cmd::native::alloc_command},
    {"jobs", cmd::native::jobs_command},
    {"explain", cmd::native::explain_command},
    {"log", cmd::native::log_command},
    {"wait", cmd::native::wait_command},
    {"cancel", cmd::native::cancel_command},
    {"hold", cmd::native::hold_command},
    {"release", cmd::native::release_command},
    {"bcast", cmd::native::bcast_command},
    {"adopt", cmd::native::adopt_command},
    {"usage", cmd::native::usage_command},
    {"prune", cmd::native::prune_command},
    {"agent", [](Words) { return agent::run_keeper(); }, false},  // It forks the agent.
    {"node", [](Words) { return node::run_node_daemon(); }, false},
    {"keeper", [](Words) { return node::resume_step_keeper(); }, false},
    {"check-reload", [](Words) { return controller::run_reload_check(); }, false},
    {"controller", controller::run_reloaded_controller, false},
    {"detect-hardware", cmd::native::detect_command, false},
    {"probe", cmd::doctor::probes::probe_command, false},
    {"count-topology", cmd::mpirun::topology_command, false},
    {"slurm-proxy", [](Words) { return node::run_slurm_proxy(); }, false},
    {"bring", overlay::run_bring, false},
    {"from-cache", cache::run_from_cache, false},
    {"pbs-relay", resources::run_pbs_relay, false},
    {"pbs-task", resources::run_pbs_task, false},
    {"rank-wrapper", agent::wrapper::run_rank_wrapper, false},
    {"batch-container", container::run_batch_script, false},
    {"singleton-proxy", agent::run_singleton_proxy, false},
    {"trace", stacks::run_tracer, false},
});

// This runs before any constructor of a library that the caller's LD_LIBRARY_PATH has brought in.
[[gnu::used, gnu::section(".preinit_array")]] constexpr auto* preinit_hook =
    os::start_without_callers_libraries;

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
  const auto meant = suggest_spelling(word, names);
  return print_error({fmt::format(
      "there is no command {}; {}. To start a program, use 'ramify run'", quote(word),
      meant ? fmt::format("the nearest is '{}'", *meant) : "'ramify --help' lists them")});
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
    fmt::print("ramify {}\n", version());
  } else if (word == "--help" || word == "-h" || word == "help") {
    fmt::print("{}", usage);
  } else {
    return refuse(word);
  }
  return 0;
}

// The name under which the executable was started chooses the front end.
int run_as(std::string_view name, Words arguments) {
  const auto* slurm_command = cmd::slurm::find_command(name);
  const auto* mpirun_command = cmd::mpirun::find_command(name);
  if (!slurm_command && !mpirun_command) return dispatch(arguments);

  const auto caller = slurm_command && !slurm_command->needs_directory
                          ? spec::InvocationContext::capture_without_directory()
                          : spec::InvocationContext::capture();
  if (!caller) return cmd::report_failure(caller.error());
  if (slurm_command) return cmd::slurm::run_command(*slurm_command, arguments, *caller);
  std::signal(SIGPIPE, SIG_IGN);  // A controller that dies must not take us along.
  return cmd::mpirun::run_command(*mpirun_command, arguments, *caller);
}

// Static destructors would only free memory, and must first be paged in.
int leave(int status) {
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // These report at exit.
  std::fflush(nullptr);
  _exit(status);
#endif
  return status;
}

}  // namespace
}  // namespace ramify

int main(int argc, char** argv) {
  try {
    ramify::fill_standard_descriptors();
    ramify::agent::make_farm_workload = ramify::farm::make_task_runner;
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    return ramify::leave(
        ramify::run_as(std::filesystem::path(argv[0]).filename().native(), arguments));
  } catch (const std::exception& error) {
    return ramify::print_error({error.what()});
  }
}
