#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "base/error.h"
#include "launcher/stacks/messages.pb.h"

// The client of a launcher's control socket. It finds this user's steps on this machine.
namespace ramify::cmd::native {

struct RunningStep {
  std::string socket_name;
  pid_t launcher;
  Result<proto::StepSummary> step;  // An error if the launcher is stopped or does not answer.
};

// Sorted by the launchers' pids.
Result<std::vector<RunningStep>> find_steps();

// `wanted` is a launcher's pid, JOB or JOB.STEP.
std::vector<RunningStep> steps_matching(std::vector<RunningStep> steps, std::string_view wanted);

Result<proto::InspectResponse> query_step(const RunningStep& step,
                                          const proto::InspectQuery& query);

}  // namespace ramify::cmd::native
