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
#include "cgroup/process_set.h"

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
  const auto pid =
      os::spawn({.command = std::vector<std::string>(arguments.begin(), arguments.end()),
                 .search_path = search_path_of(current_environment()),
                 .environment = environ,
                 .standard_streams = {null.get(), null.get(), null.get()},
                 .attributes = {},
                 .isolation = os::SpawnRequest::Isolation::none,
                 .parent_death_signal = SIGKILL});
  int status = 0;
  return pid && waitpid(*pid, &status, 0) == *pid && status == 0;
}

// The dead daemon may have been in another scope or login session, beside this one's.
void kill_leftovers(const cgroup::Cgroup& parent, const std::string& name) {
  for (const cgroup::Cgroup& place : parent.parent().children()) {
    const cgroup::Cgroup stale = place.child(name);
    for (cgroup::KillSchedule schedule({});
         !stale.pids().empty() && kill_round(schedule, stale.processes(), stale);) {
      std::this_thread::sleep_for(cgroup::kill_interval);
    }
    stale.destroy();
  }
}

}  // namespace

NodeCgroup::NodeCgroup(const std::string& name) {
  cgroup::ParentCgroups parents = delegation_.join();
  // Logins and terminals are scopes. The daemon never leaves any other kind of cgroup, since a
  // service or a resource manager's job must keep its processes.
  if (!parents.v1_memory && parents.v2 && parents.v2->name().ends_with(".scope") &&
      !parents.v2->lists("cgroup.subtree_control", "memory")) {
    enter_systemd_scope(*parents.v2);
    parents = delegation_.join();
  }
  for (const auto& parent : {parents.v1_memory, parents.v2}) {
    if (parent) kill_leftovers(*parent, name);
  }
  cgroup_ = parents.create_child(cgroup::Backend::automatic, name).value();
  if (cgroup_) cgroup_->enable_controllers_for_children();
}

NodeCgroup::~NodeCgroup() {
  if (cgroup_) cgroup_->destroy();
  delegation_.end();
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
  const std::string unit = fmt::format("ramify-node-{}.scope", getpid());
  if (!request_scope(unit, null)) return;
  // systemd answers when it has queued the request, and moves the process a moment later.
  for (const TimePoint deadline = Clock::now() + std::chrono::seconds(5);
       cgroup::ParentCgroups::find().v2.value_or(own).name() != unit && Clock::now() < deadline;) {
    std::this_thread::sleep_for(Duration(2));
  }
  delegation_.begin();
}

}  // namespace ramify::node
