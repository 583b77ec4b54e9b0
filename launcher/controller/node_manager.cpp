#include "launcher/controller/node_manager.h"

#include <algorithm>

#include "launcher/overlay/launch_method.h"
#include "launcher/spec/plan.h"

namespace ramify::controller {

constexpr std::chrono::seconds restart_interval{15};
// These count from the controller's restart. A living daemon reconnects within the first.
constexpr std::chrono::seconds reconnect_timeout{1};
constexpr std::chrono::seconds registration_timeout{5};
constexpr Duration silence_tick{1000};
// A cluster that is going down waits so long for the next node to be cleaned.
constexpr std::chrono::seconds cleaning_timeout{10};

NodeManager::NodeManager(JobManager& manager, proto::DaemonConfig daemon_template, NodeSet local,
                         Actions actions)
    : manager_(manager),
      inventory_(manager.inventory()),
      daemon_template_(std::move(daemon_template)),
      local_(std::move(local)),
      actions_(std::move(actions)),
      planner_(std::bind_front(&NodeManager::start_daemon, this)),
      connections_(inventory_.size()),
      restart_expected_at_(manager.now() + reconnect_timeout),
      stop_expecting_at_(manager.now() + registration_timeout) {
  for (const NodeId node : inventory_.in_file_order(local_)) {
    connections_[number(node)].cpu_offset = local_cpus_;
    local_cpus_ += inventory_[node].cpus();
  }
}

void NodeManager::on_registration(ClientId client, const proto::NodeRegistration& registration,
                                  const Route& route) {
  const auto node = inventory_.find(registration.node());
  if (!node) {
    stop_daemon(client);
    return;
  }
  NodeConnection& connection = connections_[number(*node)];
  // This registration was delayed, on a connection that the daemon has left since, or the
  // connection is another node's.
  if (client < connection.latest_client || node_of(client).value_or(*node) != *node)
    return actions_.disconnect(client);
  // The daemon may have noticed a broken connection before the controller has.
  if (connection.client && connection.client != client) {
    nodes_.erase(*connection.client);
    actions_.disconnect(*connection.client);
  }
  const bool is_first_report = connection.latest_client == ClientId{};
  nodes_[client] = *node;
  connection.client = connection.latest_client = client;
  silent_for_.erase(*node);
  const bool is_loopback = route.daemon.starts_with("127.") || route.daemon == "::1";
  connection.address = is_loopback ? "" : route.daemon;
  connection.port = registration.port();
  connection.machine = registration.machine();
  connection.host = registration.host();
  connection.is_too_old = registration.protocol() == 0;
  if (!connection.address.empty()) own_address_ = route.controller;

  RpcResponse welcome;
  welcome.mutable_done();
  actions_.send(client, welcome);
  proto::NodeCommand configuration;
  *configuration.mutable_configure() = config_of(*node);
  if (!connection.is_too_old) send(client, configuration);
  manager_.on_registration(*node, registration);
  review_version(*node, is_first_report);
  planner_.remove_helper(*node);
  if (!local_.contains(*node) && !daemons_are_tasks() && !outdated_.contains(*node))
    planner_.add_helper(*node);
  to_clean_.erase(*node);
  unclean_.erase(*node);
  if (is_stopping_) stop_daemon(client);
}

bool NodeManager::daemons_are_tasks() const {
  return !endpoint().cluster().srun().empty() || spec::starts_tasks(daemon_template_.tree());
}

std::optional<NodeId> NodeManager::node_of(ClientId client) const {
  return nodes_.contains(client) ? std::optional(nodes_.at(client)) : std::nullopt;
}

void NodeManager::on_start_result(Helper helper, const proto::DaemonStartResult& result) {
  const auto node = inventory_.find(result.node());
  if (!node || !planner_.on_result(helper, *node, result.error().empty())) return;
  if (to_clean_.contains(*node)) on_cleaning_result(*node, result.error());
  if (result.error().empty() || manager_.node_table()[*node].state != NodeState::down) return;
  set_upgrade(*node, NodeTable::Upgrade::none, "");
  manager_.on_node_down(*node, result.error());
}

// A daemon closes its connection when it dies, but also when it no longer hears the controller.
void NodeManager::on_disconnect(ClientId client, const Error& error) {
  const auto node = node_of(client);
  if (!node) return;
  nodes_.erase(client);
  connections_[number(*node)].client.reset();
  planner_.remove_helper(*node);
  next_restart_ = std::max(next_restart_, manager_.now() + restart_interval / 3);
  const NodeTable::Entry& entry = manager_.node_table()[*node];
  const bool is_replaced = entry.software.upgrade == NodeTable::Upgrade::under_way;
  if (is_stopping_ && (is_replaced || error.code == ErrorCode::timed_out)) clean(*node);
  if (is_replaced) return on_left_for_upgrade(*node);
  if (entry.state != NodeState::up) return;
  if (is_stopping_) return manager_.on_node_down(*node, "the cluster went down");
  on_silent(*node, error.message);
  if (error.code == ErrorCode::other) actions_.probe(*node, endpoint_of(*node));
}

void NodeManager::on_silent(NodeId node, const std::string& reason) {
  if (silent_for_.empty()) last_tick_ = manager_.now();
  silent_for_[node] = last_tick_ - manager_.now();
  manager_.on_not_responding(node, reason);
}

void NodeManager::on_probe_refused(NodeId node, std::uint32_t port) {
  if (connections_[number(node)].port == port && silent_for_.erase(node) > 0)
    manager_.on_node_down(node, "its daemon is gone: " + manager_.node_table()[node].reason);
}

void NodeManager::count_silence() {
  const Duration passed = manager_.now() - last_tick_;
  if (passed >= Duration::zero() && passed < silence_tick) return;
  last_tick_ = manager_.now();
  const Duration timeout = inventory_.settings().slurmd_timeout;
  for (auto next = silent_for_.begin(); next != silent_for_.end();) {
    auto& [node, silence] = *next;
    silence += std::clamp(passed, Duration::zero(), 2 * silence_tick);
    if (silence < timeout) {
      ++next;
      continue;
    }
    manager_.on_node_down(
        node, fmt::format("it did not respond for {} (SlurmdTimeout)", format_duration(timeout)));
    next = silent_for_.erase(next);
  }
}

void NodeManager::give_up_silent_nodes(const std::string& reason) {
  for (const auto& [node, silence] : std::exchange(silent_for_, {}))
    manager_.on_node_down(node, reason);
}

NodeSet NodeManager::nodes_in_state(NodeState state) const {
  return inventory_.all().where(
      [&](NodeId node) { return manager_.node_table()[node].state == state; });
}

void NodeManager::restart_daemons(const NodeSet& nodes) {
  if (is_stopping_) return;
  // A silent node may have been rebooted. If it has not, its daemon keeps a second from starting.
  const NodeSet absent =
      nodes_in_state(NodeState::down) | nodes_in_state(NodeState::not_responding);
  for (const NodeId node : nodes& absent) {
    if (!replacements_due_.contains(node)) planner_.want(node, local_.contains(node));
  }
}

void NodeManager::process_timers() {
  const Time now = manager_.now();
  if (next_restart_ <= now) {
    next_restart_ = now + restart_interval;
    restart_daemons(inventory_.in_service());
  }
  if (restart_expected_at_ <= now) {
    restart_expected_at_ = never;
    for (const NodeId node : nodes_in_state(NodeState::expected))
      planner_.want(node, local_.contains(node));
  }
  if (stop_expecting_at_ <= now) {
    stop_expecting_at_ = never;
    for (const NodeId node : nodes_in_state(NodeState::expected))
      on_silent(node, "it has not reported since the controller's restart");
  }
  count_silence();
  end_overdue_replacements();
  if (cleaning_due_ <= now) {
    cleaning_due_ = never;
    for (const NodeId node : std::exchange(to_clean_, {}))
      unclean_[node] = "no answer came in " + format_duration(cleaning_timeout);
  }
}

Time NodeManager::next_deadline() const {
  Time due = std::min({next_restart_, restart_expected_at_, stop_expecting_at_, cleaning_due_,
                       silent_for_.empty() ? never : last_tick_ + silence_tick});
  for (const auto& [node, time] : replacements_due_) due = std::min(due, time);
  return due;
}

NodeSet NodeManager::awaited() const {
  NodeSet nodes = nodes_in_state(NodeState::expected);
  for (const NodeId node : planner_.wanted()) nodes.insert(node);
  for (const auto& [node, due] : replacements_due_) nodes.insert(node);
  for (const NodeId node : outdated_) {
    if (is_idle(node) && manager_.save_error().empty()) nodes.insert(node);
  }
  return nodes;
}

proto::DaemonConfig NodeManager::config_of(NodeId node) const {
  const sched::Node& config = inventory_[node];
  proto::DaemonConfig daemon = daemon_template_;
  daemon.set_node(config.name);
  if (!local_.contains(node)) daemon.set_address(config.address);
  daemon.set_cpu_offset(connections_[number(node)].cpu_offset);
  daemon.set_total_cpus(local_.contains(node) ? local_cpus_ : config.cpus());
  daemon.set_threads(config.threads);
  daemon.set_has_gpus(config.total.gpus > 0);
  return daemon;
}

void NodeManager::start_daemon(Helper helper, NodeId node) {
  proto::NodeCommand command;
  proto::DaemonConfig& daemon = *command.mutable_start_daemon() = config_of(node);
  daemon.set_cleans_only(is_stopping_);
  connections_[number(node)].is_being_cleaned = is_stopping_;
  helper ? send_command(*helper, command) : actions_.start_daemon(daemon);
}

void NodeManager::send_command(NodeId node, proto::NodeCommand command) const {
  if (const auto client = connections_[number(node)].client) send(*client, std::move(command));
}

void NodeManager::send(ClientId client, proto::NodeCommand command) const {
  RpcResponse response;
  *response.mutable_command() = std::move(command);
  actions_.send(client, response);
}

proto::NodeEndpoint NodeManager::endpoint_of(NodeId node) const {
  const NodeConnection& connection = connections_[number(node)];
  proto::NodeEndpoint node_endpoint;
  node_endpoint.set_address(connection.address.empty() ? own_address_ : connection.address);
  node_endpoint.set_port(connection.port);
  return node_endpoint;
}

void NodeManager::stop_daemon(ClientId client) const {
  proto::NodeCommand command;
  command.mutable_shut_down();
  send(client, command);
}

void NodeManager::stop_daemons() {
  if (std::exchange(is_stopping_, true)) return;
  for (const auto& [client, node] : nodes_) stop_daemon(client);
  for (const NodeId node : inventory_.in_service()) {
    if (!connections_[number(node)].client && manager_.node_table()[node].record.has_been_up())
      clean(node);
  }
}

void NodeManager::clean(NodeId node) {
  to_clean_.insert(node);
  cleaning_due_ = manager_.now() + cleaning_timeout;
  planner_.want(node, true);  // The other daemons are leaving, and cannot help.
}

void NodeManager::on_cleaning_result(NodeId node, const std::string& error) {
  // That start was under way before the cluster began to go down.
  if (!connections_[number(node)].is_being_cleaned) return planner_.want(node, true);
  to_clean_.erase(node);
  if (error.empty()) {
    cleaning_due_ = manager_.now() + cleaning_timeout;
  } else {
    unclean_[node] = error;
  }
}

// Causes often name their host, so only the first few get messages of their own.
std::vector<std::string> NodeManager::describe_unclean() const {
  constexpr std::size_t max_causes = 10;
  std::map<std::string, NodeSet> by_cause;
  for (const auto& [node, cause] : unclean_) {
    const bool has_room = by_cause.size() < max_causes || by_cause.contains(cause);
    by_cause.try_emplace(has_room ? cause : "there are other causes", inventory_.none())
        .first->second.insert(node);
  }
  std::vector<std::string> messages;
  messages.reserve(by_cause.size());
  for (const auto& [cause, nodes] : by_cause) {
    messages.push_back(fmt::format("jobs may be left on {} until the next 'ramify up': {}",
                                   inventory_.fold(nodes), cause));
  }
  return messages;
}

}  // namespace ramify::controller
