#include "launcher/agent/step_sandbox.h"

#include <cstdlib>

#include "base/size.h"

namespace ramify::agent {

StepSandbox::StepSandbox(std::filesystem::path directory, std::optional<cgroup::Cgroup> step_cgroup)
    : directory_(std::move(directory)), step_cgroup_(std::move(step_cgroup)) {
  if (!step_cgroup_) parents_ = delegation_.join();
}

// /dev/shm comes first because MPI keeps its shared memory in the directory.
Result<StepSandbox> StepSandbox::make(std::optional<cgroup::Cgroup> step_cgroup) {
  for (const char* parent : {"/dev/shm", static_cast<const char*>(std::getenv("TMPDIR")), "/tmp"}) {
    std::error_code missing;
    if (!parent || *parent != '/' || std::filesystem::space(parent, missing).available < mebibyte)
      continue;
    std::string path = fmt::format("{}/ramify.XXXXXX", parent);
    if (mkdtemp(path.data())) return StepSandbox(path, std::move(step_cgroup));
  }
  return fail("none of /dev/shm, $TMPDIR and /tmp is writable and has 1 MiB free");
}

Result<cgroup::ProcessSet> StepSandbox::make_process_set(
    cgroup::Backend backend, cgroup::ProcessSet::Outsiders outsiders) const {
  const auto created = step_cgroup_
                           ? step_cgroup_->create().map([&] { return step_cgroup_; })
                           : parents_.create_child(backend, directory_.filename().native());
  if (created) return cgroup::ProcessSet(*created, std::move(outsiders));
  return fail("{}{}", created.error().message, step_cgroup_ ? "" : ". Leave out --cgroup");
}

void StepSandbox::remove() {
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
  for (const auto& parent : {parents_.v2, parents_.v1_memory}) {
    if (parent) parent->child(directory_.filename().native()).destroy();
  }
  delegation_.end();
}

}  // namespace ramify::agent
