#include "launcher/node/daemon_command.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <string>
#include <thread>
#include <vector>

#include "base/bytes.h"
#include "base/environment.h"
#include "base/file.h"
#include "base/os/daemonize.h"
#include "base/os/process_attributes.h"
#include "base/os/signals.h"
#include "base/size.h"
#include "base/step_result.h"
#include "base/version.h"
#include "cgroup/affinity/cpu_claims.h"
#include "launcher/agent/step_sandbox.h"
#include "launcher/cache/own_entry.h"
#include "launcher/node/daemon.h"
#include "launcher/node/daemon_executable.h"
#include "launcher/node/leftovers.h"
#include "launcher/spec/plan.h"
#include "tree/net/crypto.h"

namespace ramify::node {
namespace {

using cgroup::affinity::claim_name;

// Unlike the secret, none of these changes when the cluster goes down or loses its files.
std::string daemon_id_of(const proto::DaemonConfig& config) {
  const std::string identity =
      fmt::format("{} {} {} {}", getuid(), config.node(), config.controller_host(),
                  config.controller().directory());
  return fmt::format("{:012x}", tree::net::digest(identity) >> 16U);
}

// Only one daemon may serve a node for a controller. One that has just left may still be exiting.
Result<std::array<Fd, 2>> claim_node(const proto::DaemonConfig& config) {
  const auto digest = tree::net::digest(config.controller().secret() + config.node());
  for (int attempt = 0; attempt < 20; ++attempt) {
    std::array claims{claim_name(fmt::format("ramify.node-{:x}", digest)),
                      claim_name(fmt::format("ramify/node/{:x}", digest))};  // As in release 0.1.0.
    if (claims[0] && claims[1]) return claims;
    std::this_thread::sleep_for(Duration(25));
  }
  return fail("its daemon is running, but is stopped or cannot reach the controller");
}

// A daemon that is cut off would outlive its cluster, so it is ended too.
Status clean_node(const proto::DaemonConfig& config, const std::string& id) {
  const NodeCgroup node_cgroup(id);
  const std::vector<cgroup::Cgroup> cgroups = node_cgroup.earlier_ones();
  if (Status ended = end_leftovers(id, cgroups); !ended) return ended;
  for (const cgroup::Cgroup& each : cgroups) each.destroy();
  return claim_node(config).map([](const auto&) {});
}

Status serve_node(const proto::DaemonConfig& config, const std::string& id, const Callback& ready) {
  prctl(PR_SET_NAME, "ramify-node");
  cgroup::declare_role(cgroup::Role::daemon);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  os::raise_descriptor_limit();
  os::ignore_stray_signals();
  if (config.cleans_only()) return clean_node(config, id).map(ready);

  const auto entry = cache::hold_own_entry();
  const auto claims = claim_node(config);
  if (!claims) return fail(claims.error());
  NodeCgroup node_cgroup(id);
  // A daemon that holds this name has an earlier secret, and can never register again.
  const std::string presence_name = fmt::format("ramify/daemon/{}", id);
  Fd presence = claim_name(presence_name);
  const std::vector<cgroup::Cgroup> cgroups = node_cgroup.earlier_ones();
  // The search reads every process, which is too slow for each of many virtual hosts.
  if (!config.has_predecessors() &&
      (!presence || !cgroups.empty() || !agent::StepSandbox::directories_of(id).empty())) {
    if (Status ended = end_leftovers(id, cgroups); !ended) return ended;
    if (!presence) presence = claim_name(presence_name);
  }
  node_cgroup.create();
  return run_daemon(config, node_cgroup, ready);
}

// The starter answers this refusal by bringing the right version.
Status check_own_version(const proto::DaemonConfig& config) {
  const std::string& wanted = config.controller().version();
  const bool can_be_brought = config.tree().has_bringing() && !config.address().empty() &&
                              config.controller().cluster().srun().empty() &&
                              !spec::starts_tasks(config.tree());
  if (!can_be_brought || config.cleans_only() || wanted.empty() || wanted == version()) return {};
  return fail("it has Ramify {}, but its parent has {}", quote(version()), quote(wanted));
}

// Others see only the environment with which a process was executed.
Error execute_with_id(const proto::DaemonConfig& config, const std::string& id) {
  std::vector<std::string> environment = current_environment();
  set_variables(environment, std::array{fmt::format("{}={}", agent::daemon_id_variable, id)});
  return execute_daemon("/proc/self/exe", config, environment);
}

}  // namespace

int run_node_daemon() {
  proto::DaemonConfig config;
  const auto bytes = isatty(STDIN_FILENO) ? "" : read_to_end(STDIN_FILENO, mebibyte).value_or("");
  if (!deserialize(bytes, config) || config.node().empty())
    return print_error({"'ramify node' is for Ramify's own use. Did you mean 'ramify nodes'?"});
  if (config.has_predecessors()) {
    dup2(open_null().get(), STDIN_FILENO);
    return serve_node(config, agent::own_daemon_id(), nullptr) ? 0 : status::own_failure;
  }

  if (const Status fits = check_own_version(config); !fits) return print_error(fits.error());
  const std::string id = daemon_id_of(config);
  if (agent::own_daemon_id() != id) return print_error(execute_with_id(config, id));
  prctl(PR_SET_NAME, "ramify");
  const Status started =
      os::daemonize([&](const Callback& ready) { return serve_node(config, id, ready); });
  if (!started) return print_error(started.error());
  // A resource manager would end the daemon with this task.
  if (config.cleans_only() || !config.controller().cluster().srun().empty() ||
      (!config.address().empty() && spec::starts_tasks(config.tree())))
    wait(nullptr);
  return 0;
}

}  // namespace ramify::node
