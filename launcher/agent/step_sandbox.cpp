#include "launcher/agent/step_sandbox.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/environment.h"
#include "base/size.h"
#include "base/text.h"

namespace ramify::agent {
namespace {

// /dev/shm comes first because MPI keeps its shared memory in the directory.
std::vector<std::string> sandbox_parents() {
  std::vector<std::string> parents{"/dev/shm", getenv_or("TMPDIR"), "/tmp"};
  std::erase_if(parents, [](const std::string& parent) { return !parent.starts_with('/'); });
  return parents;
}

}  // namespace

std::string own_daemon_id() {
  const std::string id = getenv_or(daemon_id_variable);
  return id.find_first_not_of("0123456789abcdef") == npos ? id : "";
}

StepSandbox::StepSandbox(std::filesystem::path directory, std::optional<cgroup::Cgroup> step_cgroup)
    : directory_(std::move(directory)), step_cgroup_(std::move(step_cgroup)) {
  if (!step_cgroup_) parents_ = delegation_.join();
}

Result<StepSandbox> StepSandbox::make(std::optional<cgroup::Cgroup> step_cgroup) {
  const std::string id = own_daemon_id();
  const std::string owner = id.empty() ? "" : fmt::format("{}.{}.", id, getpid());
  for (const std::string& parent : sandbox_parents()) {
    std::error_code missing;
    if (std::filesystem::space(parent, missing).available < mebibyte) continue;
    std::string path = fmt::format("{}/ramify.{}XXXXXX", parent, owner);
    if (mkdtemp(path.data())) return StepSandbox(path, std::move(step_cgroup));
  }
  return fail("none of /dev/shm, $TMPDIR and /tmp is writable and has 1 MiB free");
}

std::vector<std::filesystem::path> StepSandbox::directories_of(std::string_view daemon_id) {
  const std::string prefix = fmt::format("ramify.{}.", daemon_id);
  std::vector<std::filesystem::path> found;
  for (const std::string& parent : sandbox_parents()) {
    std::error_code missing;
    for (std::filesystem::directory_iterator entry(parent, missing), end; entry != end;
         entry.increment(missing)) {
      struct stat info{};
      if (entry->path().filename().native().starts_with(prefix) &&
          lstat(entry->path().c_str(), &info) == 0 && S_ISDIR(info.st_mode) &&
          info.st_uid == getuid())
        found.push_back(entry->path());
    }
  }
  return found;
}

void StepSandbox::remove_abandoned() {
  for (const std::filesystem::path& directory : directories_of(own_daemon_id())) {
    const std::string name = directory.filename();
    const auto keeper = parse_number<pid_t>(split(name, '.')[2]);
    std::error_code ignored;
    if (keeper && !cgroup::ProcessTable().find(*keeper)) remove_all(directory, ignored);
  }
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
