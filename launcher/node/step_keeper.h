#pragma once

#include <optional>

#include "cgroup/cgroup.h"
#include "launcher/node/resource_map.h"

// The keeper of a job's step. An agent must be of its launcher's version, and across an upgrade the
// daemon is not. Its keeper then executes "ramify keeper" of that version. That interface must stay
// stable: see "Upgrades" in docs/architecture.md.
namespace ramify::node {

bool is_of_own_version(const proto::LaunchRequest& request);

// The body of a keeper that the daemon has forked for this request alone.
int run_step_keeper(const proto::LaunchRequest& request, const ResourceMap& resource_map,
                    const std::optional<cgroup::Cgroup>& step_cgroup);

// "ramify keeper".
int resume_step_keeper();

}  // namespace ramify::node
