#include "launcher/node/node_cgroup.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "base/environment.h"
#include "base/os/daemonize.h"
#include "base/os/spawn.h"
#include "base/text.h"

namespace ramify::node {
namespace {

// Asks the system's manager, or the user's own, to move this process into a new delegated scope.
bool request_scope(const std::string& unit, const Fd& null) {
  const std::string line = fmt::format(
      "busctl {} --timeout=5 call org.freedesktop.systemd1 /org/freedesktop/systemd1 "
      "org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv)) {} fail "
      "4 PIDs au 1 {} Delegate b true TasksMax t {} CollectMode s inactive-or-failed 0",
      geteuid() == 0 ? "--system" : "--user", unit, getpid(), UINT64_MAX);
  const auto arguments = words(line);
  std::vector<std::string> environment = current_environment();
  if (!find_variable(environment, "XDG_RUNTIME_DIR"))  // A system service has none.
    environment.push_back(fmt::format("XDG_RUNTIME_DIR=/run/user/{}", geteuid()));
  const auto pid =
      os::spawn({.command = std::vector<std::string>(arguments.begin(), arguments.end()),
                 .search_path = search_path_of(environment),
                 .environment = to_envp(environment).data(),
                 .standard_streams = {null.get(), null.get(), null.get()},
                 .attributes = {},
                 .isolation = os::SpawnRequest::Isolation::none,
                 .parent_death_signal = SIGKILL});
  int status = 0;
  return pid && waitpid(*pid, &status, 0) == *pid && status == 0;
}

std::string own_scope() { return fmt::format("ramify-node-{}.scope", getpid()); }

// Logins and terminals are scopes. The daemon leaves a service only if that asks it to, and never
// any other kind of cgroup, since a service or a resource manager's job must keep its processes.
bool needs_own_scope(const cgroup::Cgroup& own) {
  if (own.name() == own_scope()) return false;
  if (own.name().ends_with(".service")) return getenv_or("RAMIFY_NODE_SCOPE") == "yes";
  return own.name().ends_with(".scope") && !own.lists("cgroup.subtree_control", "memory");
}

}  // namespace

NodeCgroup::NodeCgroup(const std::string& daemon_id)
    : name_(fmt::format("ramify.node-{}", daemon_id)), parents_(delegation_.join()) {
  if (!parents_.v1_memory && parents_.v2 && needs_own_scope(*parents_.v2)) {
    enter_systemd_scope(*parents_.v2);
    parents_ = delegation_.join();
  }
}

NodeCgroup::~NodeCgroup() {
  if (cgroup_) cgroup_->destroy();
  delegation_.end();
}

// A dead daemon may have been in another scope or login session, beside this one's.
std::vector<cgroup::Cgroup> NodeCgroup::earlier_ones() const {
  std::vector<cgroup::Cgroup> found;
  for (const auto& parent : {parents_.v1_memory, parents_.v2}) {
    if (!parent) continue;
    for (const cgroup::Cgroup& place : parent->parent().children()) {
      if (access(place.child(name_).path().c_str(), W_OK) == 0) found.push_back(place.child(name_));
    }
  }
  return found;
}

void NodeCgroup::create() {
  for (const cgroup::Cgroup& earlier : earlier_ones()) earlier.destroy();
  cgroup_ = parents_.create_child(cgroup::Backend::automatic, name_).value();
  if (cgroup_) cgroup_->enable_controllers_for_children();
}

void NodeCgroup::enter_systemd_scope(const cgroup::Cgroup& own) {
  const Fd null = open_null();
  // systemd stops a user's manager, and its scopes, once the user's last session is empty.
  if (geteuid() != 0 && own.name().starts_with("session-")) {
    session_holder_ = os::fork_session(std::array{null.get(), null.get(), null.get()}, [] {
                        prctl(PR_SET_NAME, "ramify-session");
                        prctl(PR_SET_PDEATHSIG, SIGKILL);
                        return pause();
                      }).value_or(0);
  }
  const std::string unit = own_scope();
  if (!request_scope(unit, null)) return;
  // systemd answers when it has queued the request, and moves the process a moment later.
  for (const TimePoint deadline = Clock::now() + std::chrono::seconds(5);
       cgroup::ParentCgroups::find().v2.value_or(own).name() != unit && Clock::now() < deadline;) {
    std::this_thread::sleep_for(Duration(2));
  }
  delegation_.begin();
}

}  // namespace ramify::node
