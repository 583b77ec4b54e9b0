#include "launcher/node/step_keeper.h"

#include <fcntl.h>
#include <unistd.h>

#include <functional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/file.h"
#include "base/os/executable.h"
#include "base/os/loader_variables.h"
#include "base/size.h"
#include "base/step_result.h"
#include "base/version.h"
#include "launcher/agent/keeper.h"

namespace ramify::node {
namespace {

constexpr int request_descriptor = 4;

// Standard output is the connection to the parent in the tree, which shows the text.
int refuse_launch(const Error& error) {
  write_all(STDOUT_FILENO, error.message);
  return status::own_failure;
}

int supervise_step(std::string_view encoded_bootstrap, const ResourceMap& resource_map,
                   const std::optional<cgroup::Cgroup>& step_cgroup) {
  const auto bootstrap = tree::net::decode_bootstrap_request(encoded_bootstrap);
  if (!bootstrap) return refuse_launch(bootstrap.error());
  return agent::supervise_agent(*bootstrap, std::bind_front(&ResourceMap::resolve, &resource_map),
                                step_cgroup);
}

Error execute_launchers_version(const proto::LaunchRequest& request,
                                const proto::DaemonConfig& config,
                                const std::optional<cgroup::Cgroup>& step_cgroup) {
  proto::KeeperRequest passed;
  passed.set_bootstrap(request.bootstrap());
  *passed.mutable_config() = config;
  if (step_cgroup) passed.set_cgroup(step_cgroup->path());
  passed.set_cgroup_is_v1(step_cgroup && step_cgroup->is_v1());
  const Fd file = make_memory_file(passed.SerializeAsString());
  dup2(file.get(), request_descriptor);
  fcntl(request_descriptor, F_SETFD, 0);

  std::vector<std::string> paths{request.executable(), config.tree().executable()};
  for (const int held : config.predecessors().executables())
    paths.push_back(os::path_of(held, getppid()));
  const Fd executable = os::find_executable(request.version(), paths);
  if (!executable) {
    return {
        fmt::format("it lacks Ramify {}, which the launcher is. Install that version there, or "
                    "run the command again",
                    quote(request.version()))};
  }
  const Error error = os::execute(os::path_of(executable.get(), getpid()), {"ramify", "keeper"},
                                  os::HiddenLoaderVariables(environ).entries());
  return {fmt::format("cannot run Ramify {}: {}", quote(request.version()), error.message)};
}

}  // namespace

bool is_of_own_version(const proto::LaunchRequest& request) {
  return request.version().empty() || request.version() == version();
}

int run_step_keeper(const proto::LaunchRequest& request, const ResourceMap& resource_map,
                    const std::optional<cgroup::Cgroup>& step_cgroup) {
  if (is_of_own_version(request))
    return supervise_step(request.bootstrap(), resource_map, step_cgroup);
  return refuse_launch(execute_launchers_version(request, resource_map.config(), step_cgroup));
}

int resume_step_keeper() {
  proto::KeeperRequest request;
  const std::string bytes = read_to_end(request_descriptor, mebibyte).value_or("");
  if (!deserialize(bytes, request) || !request.has_config())
    return print_error({"'ramify keeper' is for Ramify's own use"});
  close(request_descriptor);
  agent::become_keeper();
  std::optional<cgroup::Cgroup> step_cgroup;
  if (!request.cgroup().empty()) step_cgroup.emplace(request.cgroup(), request.cgroup_is_v1());
  return supervise_step(request.bootstrap(), ResourceMap(request.config()), step_cgroup);
}

}  // namespace ramify::node
