// The part of NodeManager that moves daemons to the installed version.
//
// A daemon is replaced only while its node has no job and is offered none, so no job can fail of
// it. It replaces itself by exec, and thus stays in its systemd scope or its resource manager's
// task. One that is too old for that, and for offers, is stopped and started anew.

#include <string>
#include <utility>
#include <vector>

#include "base/version.h"
#include "launcher/controller/node_manager.h"

namespace ramify::controller {
namespace {

using Upgrade = NodeTable::Upgrade;

// After this, nobody waits for the new daemon any longer, and another is started.
constexpr std::chrono::seconds replacement_timeout{10};

bool differs_from_controller(const proto::ExecutableStatus& executable) {
  return !executable.version().empty() && executable.version() != version();
}

}  // namespace

void NodeManager::set_upgrade(NodeId node, Upgrade upgrade, std::string reason) {
  if (upgrade == Upgrade::when_idle || upgrade == Upgrade::before_next_job) {
    outdated_.insert(node);
  } else {
    outdated_.erase(node);
  }
  if (upgrade != Upgrade::under_way) replacements_due_.erase(node);
  manager_.set_software(
      node, {connections_[number(node)].host.executable().version(), upgrade, std::move(reason)});
}

// A new file alone starts no upgrade, since the daemon would then be ahead of its controller.
void NodeManager::review_version(NodeId node, bool is_first_report) {
  const NodeConnection& connection = connections_[number(node)];
  const proto::ExecutableStatus& executable = connection.host.executable();
  const std::string& installed = daemon_template_.tree().executable();
  const Upgrade earlier = manager_.node_table()[node].software.upgrade;
  const bool is_wanted = is_first_report || earlier == Upgrade::when_idle ||
                         earlier == Upgrade::under_way || differs_from_controller(executable);
  const bool was_restarted =
      !connection.stopped_incarnation.empty() &&
      connection.stopped_incarnation != manager_.node_table()[node].record.incarnation();

  if (connection.is_too_old && !was_restarted) {
    set_upgrade(node, Upgrade::before_next_job,
                "upgrade pending: its daemon is of an older release, and is replaced when its "
                "jobs have ended");
  } else if (!connection.is_too_old &&
             (executable.path() != installed || (executable.is_replaced() && is_wanted))) {
    set_upgrade(node, Upgrade::when_idle, "its daemon is being replaced");
  } else if (connection.is_too_old || differs_from_controller(executable)) {
    set_upgrade(
        node, Upgrade::impossible,
        fmt::format("wrong version: its {} is {}, but the controller is {}. Install the same "
                    "version on every host, and run 'ramify reload'",
                    installed,
                    executable.version().empty() ? "an older release" : executable.version(),
                    version()));
  } else {
    set_upgrade(node, Upgrade::none, "");
  }
}

// Once the right version has been installed on its host, a node recovers by itself.
void NodeManager::on_host_status(NodeId node, const proto::HostStatus& status) {
  connections_[number(node)].host = status;
  if (manager_.node_table()[node].software.upgrade == Upgrade::impossible)
    review_version(node, false);
}

bool NodeManager::is_idle(NodeId node) const {
  const NodeTable::Entry& entry = manager_.node_table()[node];
  return entry.state == NodeState::up && entry.jobs.empty() && entry.stale_jobs.empty();
}

void NodeManager::on_saved() {
  for (const NodeId node : std::vector(outdated_.begin(), outdated_.end())) {
    if (!is_idle(node)) continue;
    NodeConnection& connection = connections_[number(node)];
    proto::NodeCommand command;
    if (connection.is_too_old) {
      connection.stopped_incarnation = manager_.node_table()[node].record.incarnation();
      command.mutable_shut_down();
    } else {
      command.mutable_replace();
    }
    send_command(node, command);
    set_upgrade(node, Upgrade::under_way, "its daemon is being replaced");
    replacements_due_[node] = manager_.now() + replacement_timeout;
  }
}

void NodeManager::on_left_for_upgrade(NodeId node) {
  manager_.on_node_down(node, "its daemon left to be replaced, and the new one has not reported");
  replacements_due_[node] = manager_.now() + replacement_timeout;
  if (connections_[number(node)].is_too_old && !is_stopping_)
    planner_.want(node, local_.contains(node));
}

void NodeManager::on_replacement_failed(NodeId node, const std::string& why) {
  const proto::ExecutableStatus& executable = connections_[number(node)].host.executable();
  if (!differs_from_controller(executable)) return set_upgrade(node, Upgrade::none, "");
  set_upgrade(
      node, Upgrade::impossible,
      fmt::format(
          "wrong version: its daemon is {}, and {}. Install {} there, and run 'ramify reload'",
          executable.version(), why, version()));
}

// A daemon that is still there is finishing a step outside any job, such as a broadcast.
void NodeManager::end_overdue_replacements() {
  for (const auto& [node, due] : std::map(replacements_due_)) {
    if (manager_.now() < due) continue;
    replacements_due_.erase(node);
    if (connections_[number(node)].client) continue;
    set_upgrade(node, Upgrade::none, "");
    if (!is_stopping_) planner_.want(node, local_.contains(node));
  }
}

}  // namespace ramify::controller
