#pragma once

#include <string>

#include "base/duration.h"
#include "base/step_result.h"
#include "launcher/stacks/messages.pb.h"

// Chooses whom to blame for a hang, from the ranks' merged stacks, and words it. It does no I/O.
namespace ramify::stacks {

struct HangReport {
  std::string stacks;  // The few that matter, as 'ramify stacks' prints them.
  StepResult result;   // It names a rank or a host only if that is known to be at fault.
};

HangReport explain_hang(const proto::InspectResponse& response, Duration timeout);

}  // namespace ramify::stacks
