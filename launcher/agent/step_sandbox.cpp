#include "launcher/agent/step_sandbox.h"

#include <cstdlib>

#include "base/size.h"

namespace ramify::agent {

StepSandbox::StepSandbox(std::filesystem::path directory)
    : directory_(std::move(directory)),
      cgroup_{cgroup::ParentCgroups::find(), directory_.filename()} {
  delegation_.join(cgroup_.parents);
}

// /dev/shm comes first because MPI keeps its shared memory here.
Result<StepSandbox> StepSandbox::make() {
  for (const char* parent : {"/dev/shm", static_cast<const char*>(std::getenv("TMPDIR")), "/tmp"}) {
    std::error_code missing;
    if (!parent || *parent != '/' || std::filesystem::space(parent, missing).available < mebibyte) {
      continue;
    }
    std::string path = fmt::format("{}/ramify.XXXXXX", parent);
    if (mkdtemp(path.data())) return StepSandbox(path);
  }
  return fail("none of /dev/shm, $TMPDIR and /tmp is writable and has 1 MiB free");
}

void StepSandbox::remove() {
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
  cgroup_.destroy();
  delegation_.end();
}

}  // namespace ramify::agent
