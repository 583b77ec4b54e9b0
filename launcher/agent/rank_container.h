#pragma once

#include "launcher/agent/host_plan.h"
#include "launcher/cache/receiver.h"
#include "launcher/container/container.h"

namespace ramify::agent {

// What the container of this host's ranks is made of. It has a directory for each program.
container::Request container_request(const HostPlan& plan, const cache::Placed& copies,
                                     const std::filesystem::path& step_directory);

// Where a container has Ramify's libpmi and libpmi2. Empty if this host lacks them.
std::string pmi_libraries_in_container(const std::filesystem::path& step_directory);

}  // namespace ramify::agent
