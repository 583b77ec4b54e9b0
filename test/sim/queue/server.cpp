#include "test/sim/queue/server.h"

#include <algorithm>
#include <string>
#include <utility>

#include "test/sim/queue/audit.h"
#include "test/sim/queue/daemon.h"

namespace ramify::sim::queue {
namespace {

using controller::ClientId;
using controller::Controller;

constexpr int max_probe_attempts = 60;
constexpr unsigned saves_per_audit = 12;  // Reading the database takes longer than a save does.

sched::Inventory inventory_of(const World& world) {
  std::vector<sched::Node> nodes;
  for (Host host = 1; host <= world.node_count; ++host)
    nodes.push_back({.name = name_of(host), .total = {.cores = world.cpus_per_node}});
  return sched::Inventory(
      std::move(nodes), {},
      {.slurmd_timeout = world.slurmd_timeout, .max_batch_requeue = world.max_batch_requeue});
}

}  // namespace

Server::Server(Cluster& cluster, Disk& disk)
    : cluster_(cluster), disk_(disk), inventory_(inventory_of(cluster.world)) {}

sched::Time Server::wall_clock() const {
  return sched::Time(wall_clock_origin + std::chrono::floor<Duration>(world_.now()));
}

void Server::start() {
  world_.trace(controller_host, "starts");
  controller_.emplace(
      Controller::Setup{
          .inventory = inventory_, .local = inventory_.none(), .has_predecessor = crashes_ > 0},
      disk_.database(), wall_clock(), actions());
  cluster_.network.on_accept = [this](Socket& socket) { on_accept(socket); };
  for_event();
}

// What it has sent may still be lost, as the tail of any connection may.
void Server::crash() {
  world_.trace(controller_host, "crashes");
  world_.count("controller crashes");
  const auto has_unsent = [](auto& entry) { return !entry.second.socket->peer->incoming.empty(); };
  if (saved_at_ == world_.now() && std::ranges::any_of(links_, has_unsent))
    world_.count("crashes between a save and its sends");
  if (std::exchange(save_has_failed_, false)) cluster_.truth.unsaved_lost_at = world_.now();
  ++crashes_;
  cluster_.network.on_accept = nullptr;
  cluster_.network.set_stopped(false);
  for (const auto& [client, link] : std::exchange(links_, {})) cluster_.network.close(*link.socket);
  delayed_.clear();
  next_cycle_.cancel();
  cycle_requested_ = false;
  controller_.reset();
  disk_.close();
}

void Server::set_stopped(bool is_stopped) {
  if (!is_running() || cluster_.network.is_stopped() == is_stopped) return;
  world_.trace(controller_host, "{}", is_stopped ? "is stopped" : "continues");
  if (is_stopped) world_.count("controller stops");
  cluster_.network.set_stopped(is_stopped);
  for (Task& task : std::exchange(delayed_, {})) world_.events.after(0s, own(std::move(task)));
}

Task Server::own(Task task) {
  return [this, crashes = crashes_, task = std::move(task)] {
    if (crashes == crashes_) cluster_.network.is_stopped() ? delayed_.push_back(task) : task();
  };
}

Controller::Actions Server::actions() {
  const auto disconnect = [this](ClientId client) {
    if (!links_.contains(client)) return;
    cluster_.network.close(*links_.at(client).socket);
    world_.events.after(0s, own([this, client] { on_disconnect(client, {"it was closed"}); }));
  };
  const auto start = [this](const proto::DaemonConfig& config) {
    start_daemon(cluster_, controller_host, config.node(),
                 [this, crashes = crashes_](const proto::DaemonStartResult& result) {
                   if (crashes != crashes_) return;
                   own([this, result] { for_event().nodes().on_start_result({}, result); })();
                 });
  };
  const auto probe_node = [this](sched::NodeId node, const proto::NodeEndpoint& endpoint) {
    probe(node, host_of(inventory_[node].name), endpoint.port(), max_probe_attempts);
  };
  return {.nodes = {.send = std::bind_front(&Server::send, this),
                    .disconnect = disconnect,
                    .start_daemon = start,
                    .probe = probe_node},
          .log = [this](const std::string& text) { world_.trace(controller_host, "{}", text); },
          .stop = [] { throw Violation("the controller stops unasked"); }};
}

void Server::on_accept(Socket& socket) {
  const ClientId client{++connections_};
  links_[client] = {&socket};
  socket.on_request = std::bind_front(&Server::on_request, this, client);
  socket.on_close = std::bind_front(&Server::on_disconnect, this, client);
}

void Server::on_request(ClientId client, const RpcRequest& request) {
  if (!request.has_registration()) return for_event().on_request(client, request);
  const std::size_t daemon = std::stoul(request.registration().incarnation());
  links_.at(client).daemon = &cluster_.truth.daemons.at(daemon);
  for_event().on_request(client, request, {request.registration().node(), "controller"});
}

void Server::on_disconnect(ClientId client, const Error& error) {
  if (links_.erase(client) > 0) for_event().on_disconnect(client, error);
}

void Server::send(ClientId client, const RpcResponse& response) {
  const auto link = links_.find(client);
  if (link == links_.end() || !link->second.socket->is_open) return;
  const proto::NodeCommand& command = response.command();
  if (command.has_end()) cluster_.on_ending(command.end().job());
  if (command.has_start())
    cluster_.truth.on_dispatch(*link->second.daemon, command.restarts(), command.start());
  cluster_.network.send(*link->second.socket, response);
}

void Server::probe(sched::NodeId node, Host host, std::uint32_t port, int attempts) {
  const Duration delay = attempts == max_probe_attempts ? world_.latency() : 2s;
  world_.events.after(
      delay, own([=, this] {
        if (!cluster_.network.connects(controller_host, host)) {
          if (attempts > 1) probe(node, host, port, attempts - 1);
        } else if (!cluster_.daemons[host] || cluster_.daemons[host]->port() != port) {
          world_.trace(controller_host, "is refused by {}", name_of(host));
          world_.count("probes refused");
          for_event().nodes().on_probe_refused(node, port);
        }
      }));
}

// The cycle takes a moment to come, so that other events and a crash can fall before it.
Controller& Server::for_event() {
  controller_->advance_to(wall_clock());
  if (!std::exchange(cycle_requested_, true))
    next_cycle_.after(world_.between(0ms, 2ms), [this] { run_cycle(); });
  return *controller_;
}

void Server::run_cycle() {
  if (cluster_.network.is_stopped()) return delayed_.push_back([this] { run_cycle(); });
  cycle_requested_ = false;
  const std::uint64_t commits = Disk::commits;
  const std::uint64_t failed_commits = Disk::failed_commits;
  controller_->advance_to(wall_clock());
  const sched::Time due = controller_->run_cycle();
  next_cycle_.after(std::clamp<Duration>(due - wall_clock(), 1ms, 24h), [this] { run_cycle(); });
  if (Disk::failed_commits != failed_commits) {
    world_.count("failed saves");
    save_has_failed_ = true;
  } else if (Disk::commits != commits) {
    world_.trace(controller_host, "saves");
    save_has_failed_ = false;
    saved_at_ = world_.now();
    if (world_.random.one_in(saves_per_audit))
      Audit(world_, cluster_.truth, disk_.database()).check_endings();
  }
}

}  // namespace ramify::sim::queue
