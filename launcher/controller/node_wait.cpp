#include "launcher/controller/node_wait.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "launcher/controller/reports.h"

namespace ramify::controller {

constexpr std::chrono::seconds node_notice_delay{3};
constexpr std::chrono::seconds max_reload_wait{10};
constexpr std::chrono::seconds max_reload_wait_for_absent{1};
constexpr Duration max_node_retry_interval = std::chrono::seconds(15);

void NodeWait::add_up(ClientId client) {
  node_manager_.restart_daemons(manager_.inventory().in_service());
  clients_[client] = {manager_.now()};
}

void NodeWait::add_reload(ClientId client, proto::ReloadResult result) {
  clients_[client] = {manager_.now(), std::move(result)};
}

void NodeWait::keep_trying(Log log) {
  log_ = std::move(log);
  next_retry_ = manager_.now() + retry_interval_;
}

Time NodeWait::process_timers() {
  if (next_retry_ <= manager_.now()) retry();
  return std::min(next_retry_, answer_clients());
}

Time NodeWait::end_of_wait(const Client& client, const NodeSet& awaited) const {
  if (awaited.empty()) return manager_.now();
  if (!client.reload) return never;
  return client.since +
         ((awaited - known_absent_).empty() ? max_reload_wait_for_absent : max_reload_wait);
}

Time NodeWait::answer_clients() {
  if (clients_.empty()) return never;
  const NodeSet awaited = node_manager_.awaited();
  Time due = never;
  for (auto next = clients_.begin(); next != clients_.end();) {
    auto& [id, client] = *next;
    const Time end = end_of_wait(client, awaited);
    if (end <= manager_.now()) {
      RpcResponse& response = responses_.add(id);
      if (client.reload) *response.mutable_reloaded() = *client.reload;
      *(client.reload ? response.mutable_reloaded()->mutable_nodes() : response.mutable_json()) =
          report_nodes(manager_);
      next = clients_.erase(next);
      continue;
    }
    const Time notice = client.since + node_notice_delay;
    if (notice <= manager_.now() && !std::exchange(client.was_notified, true))
      responses_.add(id).set_notice("still waiting for " + manager_.inventory().fold(awaited));
    due = std::min({due, end, client.was_notified ? never : notice});
    ++next;
  }
  return due;
}

void NodeWait::retry() {
  const Inventory& inventory = manager_.inventory();
  const NodeSet up = node_manager_.nodes_in_state(NodeState::up);
  const NodeSet absent = inventory.in_service() - up;
  std::string text = fmt::format("{} up", count_of(up.size(), "node"));
  if (!absent.empty()) {
    const NodeId first = *absent.begin();
    text += fmt::format(", and waiting for {} ({}: {})", inventory.fold(absent),
                        inventory[first].name, manager_.node_table().outage(first).value().reason);
  }
  if (std::exchange(last_logged_, text) != text) log_(text);
  // NodeManager itself tries again at the longest interval.
  if (retry_interval_ < max_node_retry_interval) node_manager_.restart_daemons(absent);
  retry_interval_ = std::min(2 * retry_interval_, max_node_retry_interval);
  next_retry_ = absent.empty() ? never : manager_.now() + retry_interval_;
}

}  // namespace ramify::controller
