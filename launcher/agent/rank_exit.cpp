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

}  // namespace

ExitClass classify_exit(const HostPlan& plan, const RankExit& rank) {
  // No policy tolerates an exit from within MPI, since the other ranks would wait for ever.
  const bool is_tolerated = plan.launch.tolerates_exits() && !rank.is_in_mpi;
  proto::Failure failure;
  if (rank.wait_status != 0 || (is_tolerated && plan.launch.reports_first_exit())) {
    failure.set_wait_status(rank.wait_status);
    if (is_tolerated) failure.set_severity(severity_of(rank.wait_status));
    if (rank.wait_status == W_EXITCODE(status::not_found, 0)) {
      if (const auto library = missing_library(rank.last_errors()))
        failure.set_missing_library(std::string(*library));
    }
  } else if (rank.is_in_mpi) {
    failure.mutable_not_finalized();
  } else if (plan.parent_awaits_mpi() && !rank.has_called_mpi) {
    failure.mutable_left_parent_waiting();
  } else {
    return {};
  }
  return {std::move(failure), indicates_signal(rank.wait_status) && !is_tolerated};
}

}  // namespace ramify::agent
