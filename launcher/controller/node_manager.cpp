#include "launcher/controller/node_manager.h"

#include "launcher/overlay/launch_method.h"
#include "launcher/spec/plan.h"

namespace ramify::controller {
namespace {

using NodeState = NodeTable::NodeState;

constexpr std::chrono::seconds restart_interval{15};
// These count from the controller's restart. A living daemon reconnects within the first.
constexpr std::chrono::seconds reconnect_timeout{1};
constexpr std::chrono::seconds registration_timeout{20};

bool is_loopback(std::string_view address) {
  return address.starts_with("127.") || address == "::1";
}

}  // namespace

NodeManager::NodeManager(JobManager& manager, proto::DaemonConfig daemon_template,
                         sched::NodeSet local, Actions actions)
    : manager_(manager),
      inventory_(manager.inventory()),
      daemon_template_(std::move(daemon_template)),
      local_(std::move(local)),
      actions_(std::move(actions)),
      planner_(
          [this](BootstrapPlanner::Helper helper, NodeId node) { start_daemon(helper, node); }),
      connections_(inventory_.size()),
      next_restart_(manager.now()),
      restart_expected_at_(manager.now() + reconnect_timeout),
      give_up_expected_at_(manager.now() + registration_timeout) {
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
  // The daemon may have noticed a broken connection before the controller has.
  if (connection.client) nodes_.erase(*connection.client);
  nodes_[client] = *node;
  connection.client = client;
  connection.address = is_loopback(route.daemon) ? "" : route.daemon;
  connection.port = registration.port();
  connection.machine = registration.machine();
  if (!connection.address.empty()) own_address_ = route.controller;

  proto::RpcResponse welcome;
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
  const auto found = nodes_.find(client);
  return found == nodes_.end() ? std::nullopt : std::optional(found->second);
}

void NodeManager::on_start_result(BootstrapPlanner::Helper helper,
                                  const proto::DaemonStartResult& start_result) {
  const auto node = inventory_.find(start_result.node());
  if (!node || !planner_.on_result(helper, *node, start_result.error().empty())) return;
  if (!start_result.error().empty() && manager_.node_table()[*node].state == NodeState::down)
    manager_.on_node_down(*node, start_result.error());
}

void NodeManager::on_disconnect(ClientId client, const std::string& reason) {
  const auto gone = nodes_.extract(client);
  if (!gone) return;
  connections_[number(gone.mapped())].client.reset();
  planner_.remove_helper(gone.mapped());
  if (manager_.node_table()[gone.mapped()].state == NodeState::up) {
    manager_.on_node_down(gone.mapped(),
                          is_stopping_ ? "the cluster went down" : "its daemon is gone: " + reason);
  }
  next_restart_ = std::max(next_restart_, manager_.now() + restart_interval / 3);
}

sched::NodeSet NodeManager::nodes_in_state(NodeState state) const {
  return inventory_.all().where(
      [&](NodeId node) { return manager_.node_table()[node].state == state; });
}

void NodeManager::restart_daemons(const sched::NodeSet& nodes) {
  if (is_stopping_) return;
  for (const NodeId node : nodes& nodes_in_state(NodeState::down))
    planner_.want(node, local_.contains(node));
}

Time NodeManager::process_timers() {
  const auto is_due = [&](Time& time, Time next) {
    return time <= manager_.now() && (time = next, true);
  };
  if (is_due(next_restart_, manager_.now() + restart_interval))
    restart_daemons(inventory_.in_service());
  if (is_due(restart_expected_at_, never)) {
    for (const NodeId node : nodes_in_state(NodeState::expected))
      planner_.want(node, local_.contains(node));
  }
  if (is_due(give_up_expected_at_, never)) {
    for (const NodeId node : nodes_in_state(NodeState::expected)) {
      manager_.on_node_down(
          node, fmt::format("its daemon did not report within {} of the controller's restart",
                            format_duration(registration_timeout)));
    }
  }
  return std::min({next_restart_, restart_expected_at_, give_up_expected_at_});
}

sched::NodeSet NodeManager::awaited() const {
  sched::NodeSet nodes = nodes_in_state(NodeState::expected);
  for (const NodeId node : planner_.wanted()) nodes.insert(node);
  return nodes;
}

void NodeManager::start_daemon(BootstrapPlanner::Helper helper, NodeId node) const {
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
  proto::RpcResponse response;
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
