#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "launcher/controller/bootstrap_planner.h"
#include "launcher/controller/job_manager.h"
#include "launcher/controller/responses.h"

namespace ramify::controller {

// Starts, upgrades and stops node daemons, knows how to reach each, and decides when a silent one
// is lost. It does no I/O and reads no clock.
class NodeManager {
 public:
  using Helper = BootstrapPlanner::Helper;

  struct Actions {
    std::function<void(ClientId, const RpcResponse&)> send;
    std::function<void(ClientId)> disconnect;
    std::function<void(const proto::DaemonConfig&)> start_daemon;
    // Calls on_probe_refused() later, if the daemon's host says that nothing listens there.
    std::function<void(NodeId, const proto::NodeEndpoint&)> probe;
  };

  // The two ends of a daemon's connection.
  struct Route {
    std::string daemon;
    std::string controller;
  };

  // `daemon_template` is what every daemon is told. `local` holds the nodes on this machine.
  NodeManager(JobManager& manager, proto::DaemonConfig daemon_template, NodeSet local,
              Actions actions);

  void on_registration(ClientId client, const proto::NodeRegistration& registration,
                       const Route& route);
  // Whether the daemons start as tasks of another resource manager.
  bool daemons_are_tasks() const;
  std::optional<NodeId> node_of(ClientId client) const;
  void on_host_status(NodeId node, const proto::HostStatus& status);
  void on_replacement_failed(NodeId node, const std::string& why);
  void on_start_result(Helper helper, const proto::DaemonStartResult& result);
  void on_disconnect(ClientId client, const Error& error);
  void on_silent(NodeId node, const std::string& reason);
  void on_probe_refused(NodeId node, std::uint32_t port);
  // The ends of jobs are saved, so the outdated daemons that are idle can now be replaced.
  void on_saved();

  // Starts a daemon for each of these nodes that is down or not responding.
  void restart_daemons(const NodeSet& nodes);
  void process_timers();
  Time next_deadline() const;
  // The nodes whose daemons are being started or replaced, or are expected to reconnect.
  NodeSet awaited() const;
  NodeSet nodes_in_state(NodeState state) const;

  void send_command(NodeId node, proto::NodeCommand command) const;
  proto::NodeEndpoint endpoint_of(NodeId node) const;
  const std::string& machine_of(NodeId node) const { return connections_[number(node)].machine; }
  const proto::HostStatus& host_status_of(NodeId node) const {
    return connections_[number(node)].host;
  }
  const proto::ControllerEndpoint& endpoint() const { return daemon_template_.controller(); }

  void give_up_silent_nodes(const std::string& reason);
  // On a node that has lost its daemon, this starts one that only ends what is left there.
  void stop_daemons();
  // Whether every daemon has gone, and no node is still being cleaned.
  bool is_empty() const { return nodes_.empty() && to_clean_.empty(); }
  // Names the nodes that could not be cleaned, in a message for each cause.
  std::vector<std::string> describe_unclean() const;

 private:
  struct NodeConnection {
    std::optional<ClientId> client;
    ClientId latest_client{};
    std::string address;  // Empty on the controller's machine.
    std::uint32_t port = 0;
    std::string machine;
    proto::HostStatus host;
    std::uint32_t cpu_offset = 0;
    bool is_too_old = false;          // The daemon knows no offers, and cannot replace itself.
    std::string stopped_incarnation;  // Such a daemon, which has been told to stop.
    bool is_being_cleaned = false;    // The latest daemon was started only for that.
  };

  void count_silence();
  proto::DaemonConfig config_of(NodeId node) const;
  void start_daemon(Helper helper, NodeId node);
  void send(ClientId client, proto::NodeCommand command) const;
  void stop_daemon(ClientId client) const;
  void clean(NodeId node);
  void on_cleaning_result(NodeId node, const std::string& error);

  // node_manager_upgrades.cpp
  void set_upgrade(NodeId node, NodeTable::Upgrade upgrade, std::string reason);
  void review_version(NodeId node, bool is_first_report);
  bool is_idle(NodeId node) const;
  void on_left_for_upgrade(NodeId node);
  void end_overdue_replacements();

  JobManager& manager_;
  const Inventory& inventory_;
  proto::DaemonConfig daemon_template_;
  NodeSet local_;
  std::uint32_t local_cpus_ = 0;
  Actions actions_;
  BootstrapPlanner planner_;
  std::vector<NodeConnection> connections_;
  std::map<ClientId, NodeId> nodes_;
  std::string own_address_ = "127.0.0.1";  // The controller's, as the other nodes know it.

  Time next_restart_ = manager_.now();
  Time restart_expected_at_;
  Time stop_expecting_at_;
  // Silence is counted in ticks, so that a controller which was stopped, or whose clock was set,
  // does not give up a node before the node could answer.
  std::map<NodeId, Duration> silent_for_;
  Time last_tick_;

  std::set<NodeId> outdated_;  // Their daemons are to be replaced once they are idle.
  std::map<NodeId, Time> replacements_due_;

  bool is_stopping_ = false;
  std::set<NodeId> to_clean_;
  Time cleaning_due_ = never;
  std::map<NodeId, std::string> unclean_;  // With the reason.
};

}  // namespace ramify::controller
