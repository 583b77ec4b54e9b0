#pragma once

#include "base/error.h"
#include "launcher/spec/task_environment.h"
#include "tree/net/crypto.h"

// The tasks of a Slurm step on one node pass their environments to the one that becomes the proxy.
namespace ramify::node {

struct SlurmTask {
  std::string node;
  std::uint32_t local_id = 0;
  std::uint32_t tasks_on_node = 1;
};

// Each task calls this. The first on a node to do so gets the changes of all
// the tasks there, by local id, unless its standard input ends meanwhile. The others get none.
Result<std::vector<spec::EnvironmentChanges>> gather_task_changes(
    const tree::net::Secret& secret, const SlurmTask& task, const spec::EnvironmentChanges& own);

}  // namespace ramify::node
