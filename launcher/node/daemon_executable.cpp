#include "launcher/node/daemon_executable.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/environment.h"
#include "base/fd.h"
#include "base/os/executable.h"
#include "base/os/loader_variables.h"
#include "base/version.h"

namespace ramify::node {

constexpr int max_earlier_executables = 3;

DaemonExecutable::FileId DaemonExecutable::identify(const std::string& path) {
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return std::nullopt;
  return FileId({info.st_ino, info.st_mtim.tv_sec, info.st_mtim.tv_nsec});
}

proto::ExecutableStatus DaemonExecutable::status() const {
  proto::ExecutableStatus status;
  status.set_version(std::string(version()));
  status.set_path(path_);
  const FileId installed = identify(path_);
  status.set_is_replaced(installed && installed != file_);
  return status;
}

// A launcher may have waited in the queue since before the upgrade, and then needs this version.
Error DaemonExecutable::replace(proto::DaemonConfig config, const std::set<pid_t>& ignored) {
  proto::DaemonConfig::Predecessors& left = *config.mutable_predecessors();
  left.mutable_ignored_pids()->Assign(ignored.begin(), ignored.end());
  auto& executables = *left.mutable_executables();
  const Fd own =
      config.controller().version() == version() ? Fd() : os::open_executable("/proc/self/exe");
  if (own) executables.Add(own.get());
  if (executables.size() > max_earlier_executables) {
    fcntl(executables[0], F_SETFD, FD_CLOEXEC);
    executables.erase(executables.begin());
  }
  for (const int held : executables) fcntl(held, F_SETFD, 0);
  return execute_daemon(config.tree().executable(), config, current_environment());
}

Error execute_daemon(const std::string& path, const proto::DaemonConfig& config,
                     const std::vector<std::string>& environment) {
  dup2(make_memory_file(config.SerializeAsString()).get(), STDIN_FILENO);
  const Error error = os::execute(path, {config.tree().executable(), "node"},
                                  os::HiddenLoaderVariables(to_envp(environment).data()).entries());
  dup2(open_null().get(), STDIN_FILENO);
  return {fmt::format("cannot run {}: {}", path, error.message)};
}

}  // namespace ramify::node
