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
  // This registration was delayed, on a connection that the daemon has left since.
  if (client < connection.latest_client) return actions_.disconnect(client);
  // The daemon may have noticed a broken connection before the controller has.
  if (connection.client && connection.client != client) {
    nodes_.erase(*connection.client);
    actions_.disconnect(*connection.client);
  }
  nodes_[client] = *node;
  connection.client = connection.latest_client = client;
  silent_for_.erase(*node);
  const bool is_loopback = route.daemon.starts_with("127.") || route.daemon == "::1";
  connection.address = is_loopback ? "" : route.daemon;
  connection.port = registration.port();
  connection.machine = registration.machine();
  connection.host = registration.host();
  if (!connection.address.empty()) own_address_ = route.controller;

  RpcResponse welcome;
  welcome.mutable_done();
  actions_.send(client, welcome);
  manager_.on_registration(*node, registration);
  planner_.remove_helper(*node);
  if (!local_.contains(*node) && !daemons_are_tasks()) planner_.add_helper(*node);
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
  if (!result.error().empty() && manager_.node_table()[*node].state == NodeState::down)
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
  if (manager_.node_table()[*node].state != NodeState::up) return;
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
  for (const NodeId node : nodes& absent) planner_.want(node, local_.contains(node));
}

Time NodeManager::process_timers() {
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
  return std::min({next_restart_, restart_expected_at_, stop_expecting_at_,
                   silent_for_.empty() ? never : last_tick_ + silence_tick});
}

NodeSet NodeManager::awaited() const {
  NodeSet nodes = nodes_in_state(NodeState::expected);
  for (const NodeId node : planner_.wanted()) nodes.insert(node);
  return nodes;
}

void NodeManager::start_daemon(Helper helper, NodeId node) const {
  const sched::Node& config = inventory_[node];
  proto::NodeCommand command;
  proto::DaemonConfig& daemon = *command.mutable_start_daemon() = daemon_template_;
  daemon.set_node(config.name);
  if (!local_.contains(node)) daemon.set_address(config.address);
  daemon.set_cpu_offset(connections_[number(node)].cpu_offset);
  daemon.set_total_cpus(local_.contains(node) ? local_cpus_ : config.cpus());
  daemon.set_threads(config.threads);
  daemon.set_has_gpus(config.total.gpus > 0);
  helper ? send_command(*helper, command) : actions_.start_daemon(daemon);
}

void NodeManager::send_command(NodeId node, const proto::NodeCommand& command) const {
  if (const auto client = connections_[number(node)].client) send(*client, command);
}

void NodeManager::send(ClientId client, const proto::NodeCommand& command) const {
  RpcResponse response;
  *response.mutable_command() = command;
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
}

}  // namespace ramify::controller
