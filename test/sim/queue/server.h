#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "launcher/controller/controller.h"
#include "test/sim/queue/cluster.h"
#include "test/sim/queue/disk.h"

namespace ramify::sim::queue {

// The shell of the product's Controller, modelled on launcher/controller/server.cpp.
class Server {
 public:
  Server(Cluster& cluster, Disk& disk);

  void start();
  void crash();
  void set_stopped(bool is_stopped);

  bool is_running() const { return controller_.has_value(); }
  sched::Time wall_clock() const;

 private:
  struct Link {
    Socket* socket;
    DaemonFacts* daemon = nullptr;
  };

  controller::Controller::Actions actions();
  void on_accept(Socket& socket);
  void on_request(controller::ClientId client, const RpcRequest& request);
  void on_disconnect(controller::ClientId client, const Error& error);
  void send(controller::ClientId client, const RpcResponse& response);
  void probe(sched::NodeId node, Host host, std::uint32_t port, int attempts);
  // Wraps a task so that it waits while this controller is stopped, and dies with it.
  Task own(Task task);
  controller::Controller& for_event();
  void run_cycle();

  Cluster& cluster_;
  Disk& disk_;
  World& world_ = cluster_.world;
  sched::Inventory inventory_;
  std::optional<controller::Controller> controller_;
  std::map<controller::ClientId, Link> links_;
  std::uint64_t connections_ = 0;
  std::uint64_t crashes_ = 0;
  std::vector<Task> delayed_;  // Until it is no longer stopped.
  Timer next_cycle_{world_};
  bool cycle_requested_ = false;
  bool save_has_failed_ = false;
  Nanos saved_at_ = Nanos::min();
};

}  // namespace ramify::sim::queue
