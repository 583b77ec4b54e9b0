#pragma once

#include "launcher/cluster/cluster.h"
#include "launcher/cluster/outbox.h"
#include "launcher/cluster/recruiter.h"

namespace ramify::cluster {

// The controller's dealings with node daemons: starting them, and knowing where each is. It does no
// I/O and reads no clock.
class Garrison {
 public:
  struct Actions {
    std::function<void(Client, const wire::Answer&)> send;
    std::function<void(const wire::Boot&)> sow;
  };

  // The two ends of a daemon's connection.
  struct Route {
    std::string daemon;
    std::string controller;
  };

  // `pattern` is what every daemon is told. `local` are the nodes on the controller's machine.
  Garrison(Cluster& cluster, wire::Boot pattern, sched::NodeSet local, Actions actions);

  void join(Client client, const wire::Hello& hello, const Route& route);
  // Whether the daemons start as tasks of another resource manager.
  bool daemons_are_tasks() const;
  std::optional<NodeId> node_of(Client client) const;
  void sown(Recruiter::Sower sower, const wire::Sown& sown);
  void hung_up(Client client, const std::string& why);

  // Starts a daemon for each that is down.
  void revive(const sched::NodeSet& nodes);
  // Returns when it is next due.
  Time review();
  // Those that may yet come up without further ado.
  sched::NodeSet awaited() const;

  void order(NodeId node, const wire::Order& order) const;
  ramify::wire::Lease::Door door_of(NodeId node) const;
  const std::string& machine_of(NodeId node) const { return posts_[number(node)].machine; }
  const wire::Contact& contact() const { return pattern_.contact(); }

  void dismiss_all();
  bool is_empty() const { return nodes_.empty(); }

 private:
  struct Post {
    std::optional<Client> client;
    std::string address;  // Empty on the controller's machine.
    std::uint32_t port = 0;
    std::string machine;
    std::uint32_t cpus_before = 0;
  };

  void sow(Recruiter::Sower sower, NodeId node) const;
  void send(Client client, const wire::Order& order) const;
  void dismiss(Client client) const;
  sched::NodeSet nodes_that_are(Roster::Presence presence) const;

  Cluster& cluster_;
  const sched::Inventory& inventory_;
  wire::Boot pattern_;
  sched::NodeSet local_;
  std::uint32_t local_cpus_ = 0;
  Actions actions_;
  Recruiter recruiter_;
  std::vector<Post> posts_;
  std::map<Client, NodeId> nodes_;
  std::string own_address_ = "127.0.0.1";  // As the other hosts know it.

  Time next_revival_;
  Time doubt_expected_at_;
  Time give_up_expected_at_;
  bool is_dismissing_ = false;
};

}  // namespace ramify::cluster
