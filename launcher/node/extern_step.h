#pragma once

#include <optional>
#include <vector>

#include "cgroup/cgroup.h"

// A job's extern step, which holds processes that were started elsewhere and then adopted.
namespace ramify::node {

// Fails with the reason if this daemon may not adopt the process.
Result<cgroup::Process> find_adoptable(pid_t pid);

// The processes of `known` that still live, their descendants, and those in the step's cgroup.
std::vector<cgroup::Process> find_adopted(const std::vector<cgroup::Process>& known,
                                          const std::optional<cgroup::Cgroup>& step_cgroup);

// The body of an adopted process's keeper. It reports on its channel when the process is in the
// step, and when the step has ended.
int run_extern_step(pid_t pid, const CpuSet& cpus,
                    const std::optional<cgroup::Cgroup>& step_cgroup);

}  // namespace ramify::node
