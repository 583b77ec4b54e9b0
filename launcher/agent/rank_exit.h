#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "launcher/agent/host_plan.h"

namespace ramify::agent {

// What the agent knows of a rank when its process has ended.
struct RankExit {
  int wait_status = 0;
  bool has_called_mpi = false;
  bool is_in_mpi = false;   // It has called MPI_Init, and not yet MPI_Finalize.
  bool speaks_pmi = false;  // It has used PMI-1 or PMI-2, rather than PMIx.
  // The end of its standard error. It is asked for only if needed, since it means reading ahead.
  std::function<std::string_view()> last_errors = [] { return std::string_view(); };
};

struct ExitClass {
  std::optional<proto::Failure> failure;  // To report to the launcher, if any.
  // The rank may be a shell whose program got the same signal and is still saving its work. The
  // rank's other processes must be left alone until the launcher's command to end them arrives.
  bool awaits_end_command = false;
};

// Decides what a rank's exit means for the step. It does no I/O.
ExitClass classify_exit(const HostPlan& plan, const RankExit& rank);

// Whether the step goes on without a rank that has failed in this way.
bool is_survivable(const HostPlan& plan, const proto::Failure& failure, bool has_called_mpi);

// What the agent knows when an MPI program has aborted or died, and its rank runs on.
struct ProgramExit {
  bool is_abort = false;
  bool is_alone = false;  // The step has no other rank, and has spawned none.
  // Whether the rank is interactive, or runs a debugger. Asking means reading /proc.
  std::function<bool()> is_attended;
};

enum class ProgramExitAction { ignore, warn, fail };
ProgramExitAction classify_program_exit(const HostPlan& plan, const ProgramExit& program);

}  // namespace ramify::agent
