#include "launcher/agent/rank_exit.h"

#include <sys/wait.h>

#include <csignal>

#include "base/step_result.h"
#include "base/text.h"

namespace ramify::agent {
namespace {

// Any signal is worse than any exit status.
std::uint32_t severity_of(int wait_status) {
  return 1 + (WIFSIGNALED(wait_status) ? 256 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status));
}

// A shell reports its command's death by a signal as 128 plus the signal's number.
bool indicates_signal(int wait_status) {
  const int signal = WEXITSTATUS(wait_status) - status::killed_by(0);
  return WIFSIGNALED(wait_status) || (signal > 0 && signal < NSIG);
}

// The exec has succeeded by then, so the dynamic loader's message is the only evidence.
std::optional<std::string_view> missing_library(std::string_view errors) {
  constexpr std::string_view opening = "error while loading shared libraries: ";
  const std::size_t start = errors.rfind(opening);
  const std::size_t end = errors.find(": cannot open shared object file", start);
  if (end == npos) return std::nullopt;
  return errors.substr(0, end).substr(start + opening.size());
}

bool leaves_parent_waiting(const HostPlan& plan, const RankExit& rank) {
  return plan.parent_awaits_mpi() && !rank.has_called_mpi;
}

// An exit for which other ranks would wait for ever is never tolerated.
bool is_tolerated_exit(const HostPlan& plan, const RankExit& rank) {
  const proto::ToleratedExits& tolerated = plan.options().tolerated_exits();
  if (rank.is_in_mpi || leaves_parent_waiting(plan, rank)) return false;
  if (tolerated.after_pmi_finalize() && rank.speaks_pmi) return true;
  return WIFSIGNALED(rank.wait_status) ? tolerated.signals() : tolerated.codes();
}

bool allows_missing_finalize(const HostPlan& plan) {
  return plan.options().tolerated_exits().missing_finalize();
}

}  // namespace

ExitClass classify_exit(const HostPlan& plan, const RankExit& rank) {
  const bool is_tolerated = is_tolerated_exit(plan, rank);
  const bool is_ignored = plan.options().tolerated_exits().ignores_codes() &&
                          WIFEXITED(rank.wait_status) && !rank.is_in_mpi;
  proto::Failure failure;
  if ((rank.wait_status != 0 && !is_ignored) ||
      (is_tolerated && plan.launch.reports_first_exit())) {
    failure.set_wait_status(rank.wait_status);
    if (is_tolerated) failure.set_severity(severity_of(rank.wait_status));
    if (rank.wait_status == W_EXITCODE(status::not_found, 0)) {
      if (const auto library = missing_library(rank.last_errors()))
        failure.set_missing_library(std::string(*library));
    }
    if (rank.speaks_pmi && rank.wait_status == W_EXITCODE(status::killed_by(SIGPIPE), 0)) {
      failure.set_advice(
          "If it ran a second MPI program, then the first had shut down PMI_FD, as MPICH 4.0 and "
          "libpmi2 do. Launch each by itself, or use mpiexec -pmi-port");
    }
  } else if (rank.is_in_mpi && !allows_missing_finalize(plan)) {
    failure.mutable_not_finalized();
  } else if (leaves_parent_waiting(plan, rank)) {
    failure.mutable_left_parent_waiting();
  } else {
    return {};
  }
  failure.set_is_survivable(is_survivable(plan, failure, rank.has_called_mpi));
  const bool ends_step = !is_tolerated && !failure.is_survivable();
  return {std::move(failure), indicates_signal(rank.wait_status) && ends_step};
}

// A rank that passes --mem may still run, and the limit is enforced by ending the step.
bool is_survivable(const HostPlan& plan, const proto::Failure& failure, bool has_called_mpi) {
  if (!plan.options().survives() || (plan.parent_awaits_mpi() && !has_called_mpi)) return false;
  if (failure.has_out_of_memory()) return failure.out_of_memory().limit() == 0;
  return failure.wait_status() != 0 || failure.has_not_finalized() ||
         failure.has_program_vanished() || failure.has_left_fence_waiting();
}

ProgramExitAction classify_program_exit(const HostPlan& plan, const ProgramExit& program) {
  using enum ProgramExitAction;
  // MPI_Abort must end the other ranks, and MPICH's waits until it is killed with them.
  if (program.is_abort) return program.is_alone && program.is_attended() ? warn : fail;
  if (program.is_alone) return ignore;
  return allows_missing_finalize(plan) || program.is_attended() ? warn : fail;
}

}  // namespace ramify::agent
