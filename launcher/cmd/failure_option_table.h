#pragma once

#include "launcher/cmd/failure_options.h"
#include "launcher/cmd/parsed_options.h"
#include "launcher/spec/job_spec.h"

// The options that srun and mpirun share with 'ramify run', with which a step outlives failures.
namespace ramify::cmd {

namespace failure_option {
inline constexpr Option survive =
    addition("survive", "", "Go on without ranks that die and hosts that are lost");
inline constexpr Option restarts =
    addition("restarts", "COUNT", "Start a failed step again, up to this many times");
inline constexpr Option no_restart_on = addition(
    "no-restart-on", "STATUS,...", "Do not start it again after a rank exits with one of these");
inline constexpr Option spares =
    addition("spares", "COUNT", "Keep this many hosts idle, to replace ones that fail");
inline constexpr Option hang_timeout =
    addition("hang-timeout", "TIME",
             "Fail when the ranks only wait for so long, and name the culprit. With 0, never");
}  // namespace failure_option

// The command's table must have all five. Errors are recorded in `options`.
template <class Id>
void read_failure_options(ParsedOptions<Id>& options, spec::JobSpec& job_spec) {
  spec::Policy& policy = job_spec.policy;
  if (options.has("survive")) job_spec.tasks.options.set_survives(true);
  policy.restart.restarts = options.read("restarts", parse_restarts).value_or(0);
  policy.restart.final_statuses =
      options.read("no-restart-on", parse_exit_statuses).value_or(std::set<int>());
  job_spec.resources.spares = options.read("spares", parse_spares).value_or(0);
  if (const auto timeout = options.read("hang-timeout", parse_duration); timeout > Duration::zero())
    policy.hang_timeout = timeout;
}

}  // namespace ramify::cmd
