#include "base/os/spawn.h"

#include <sys/wait.h>

#include "base/os/spawn_batch.h"
#include "base/text.h"

namespace ramify::os {

tl::expected<pid_t, SpawnFailure> spawn(const SpawnRequest& request) {
  return SpawnBatch().spawn(request);
}

int status_of(int wait_status) {
  return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

std::string describe_wait_status(int status) {
  return WIFSIGNALED(status) ? "was killed by " + signal_name(WTERMSIG(status))
                             : fmt::format("exited with status {}", WEXITSTATUS(status));
}

}  // namespace ramify::os
