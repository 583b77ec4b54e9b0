#include "launcher/cmd/mpirun/endings.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <string_view>

#include "launcher/cmd/slurm/job_request.h"

namespace ramify::cmd::mpirun {
namespace {

// Open MPI's launchers forward all of these. Hydra dies of those that it does not, so one list
// serves both.
constexpr std::array signals_of_peers{SIGUSR1, SIGUSR2, SIGABRT,   SIGALRM, SIGCONT, SIGURG,
                                      SIGXCPU, SIGSYS,  SIGVTALRM, SIGPROF, SIGPWR};
// The launcher needs these itself, or cannot catch them.
constexpr std::array unforwardable_signals{SIGHUP,  SIGINT,  SIGTERM, SIGKILL,
                                           SIGSTOP, SIGPIPE, SIGCHLD};

// The MPI library applies the mode in MPI_Init. Its parameter has another name in Open MPI 5.
void read_stream_buffering(MpirunOptions& options, spec::Tasks& tasks) {
  const auto mode = options.text("stream-buffering");
  if (!mode || mode == "-1") return;
  if (mode != "0" && mode != "1" && mode != "2") {
    options.refuse("stream-buffering",
                   "it must be 0 for no buffer, 1 for lines, or 2 for a full buffer");
    return;
  }
  tasks.options.set_unbuffers(mode != "2");
  for (const std::string_view parameter : {"ess_base_stream_buffering", "ompi_stream_buffering"})
    tasks.variables.push_back(fmt::format("OMPI_MCA_{}={}", parameter, *mode));
}

// Takes a list of names or numbers, "all" or "none".
Status add_forwarded_signals(std::string_view list, spec::Policy& policy) {
  for (const std::string_view name : words(list, ", \t")) {
    if (lowercase(name) == "none") {
      policy.forwarded_signals.clear();
    } else if (lowercase(name) == "all") {
      policy.forwarded_signals.insert(signals_of_peers.begin(), signals_of_peers.end());
    } else if (const Result<int> signal = slurm::parse_signal(name); !signal) {
      return fail(signal.error());
    } else if (std::ranges::count(unforwardable_signals, *signal) > 0) {
      return fail("{} cannot be forwarded, since it acts on the launcher itself. Leave it out",
                  signal_name(*signal));
    } else {
      policy.forwarded_signals.insert(*signal);
    }
  }
  return {};
}

}  // namespace

void read_endings(MpirunOptions& options, std::optional<Dialect> implied, Dialect by_name,
                  spec::JobSpec& spec) {
  const bool is_hydra = implied.value_or(by_name) == Dialect::hydra;
  spec.policy.exit.others_run_on = true;
  proto::ToleratedExits& tolerated = *spec.tasks.options.mutable_tolerated_exits();
  // Both families have an mpirun and an mpiexec, so here the protocol shows which one is meant.
  tolerated.set_after_pmi_finalize(true);
  // PyTorch's ranks wait for each other without MPI, and a restart must not wait for them either.
  if (is_hydra && !spec.tasks.prepares_torch && spec.policy.restart.restarts == 0)
    tolerated.set_codes(true);

  // Where the line could be for either, no output should be lost.
  spec.tasks.options.set_unbuffers(implied != Dialect::hydra);
  read_stream_buffering(options, spec.tasks);

  spec.policy.forwarded_signals.insert(signals_of_peers.begin(), signals_of_peers.end());
  if (is_hydra) spec.policy.forwarded_signals.insert(SIGQUIT);
  const Status added = add_forwarded_signals(options.text_or("forward-signals"), spec.policy);
  if (!added) options.refuse("forward-signals", added.error().message);
}

}  // namespace ramify::cmd::mpirun
