#pragma once

// The shells of the product's DaemonStateMachine and JobStateMachine, modelled on
// launcher/node/daemon.cpp and node_job.cpp.

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "launcher/node/daemon_state_machine.h"
#include "test/sim/queue/cluster.h"
#include "test/sim/queue/process.h"

namespace ramify::sim::queue {

class NodeJob;

class Daemon {
 public:
  // It is told once why the daemon could not start, or nothing if the controller has answered.
  using OnReady = std::function<void(const std::string& error)>;

  Daemon(Cluster& cluster, Host host, OnReady on_ready);

  // Returns null if the job is not running here.
  Process* start_agent(std::uint32_t job);
  void terminate();
  void kill();

  std::uint32_t port() const { return number_ + 1; }
  bool is_at_rest() const { return jobs_.size() == 1 && !facts_.silences.is_silent(); }

 private:
  node::DaemonStateMachine::Actions actions();
  void add_job(std::uint32_t job, std::uint32_t run);
  void start_job(const proto::JobStart& start);
  void register_node();
  void on_response(const RpcResponse& response);
  void on_disconnect(const Error& error);
  void watch_deadline();
  bool is_alive() const { return cluster_.daemons[host_] == this; }

  Cluster& cluster_;
  World& world_ = cluster_.world;
  Host host_;
  OnReady on_ready_;
  std::uint32_t number_ = static_cast<std::uint32_t>(cluster_.truth.daemons.size());
  DaemonFacts& facts_ = cluster_.truth.daemons.emplace_back(DaemonFacts{host_});
  node::DaemonStateMachine state_{name_of(host_), actions()};
  Connection connection_;
  Timer deadline_{world_};
  std::map<std::uint32_t, NodeJob*> jobs_;
};

// Logs in from one host to a node, and starts a daemon there unless it has one.
void start_daemon(Cluster& cluster, Host from, const std::string& node,
                  const std::function<void(const proto::DaemonStartResult&)>& done);

}  // namespace ramify::sim::queue
