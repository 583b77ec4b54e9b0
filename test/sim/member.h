#pragma once

#include <deque>
#include <map>
#include <memory>

#include "launcher/overlay/overlay_node.h"
#include "test/sim/event_queue.h"

namespace ramify::sim {

class Member;

// What all members share.
struct Simulation {
  const Scenario& scenario;
  std::function<Member&(Range subtree)> start_host;
  std::set<std::uint32_t> unreachable;

  EventQueue queue;
  Random random{scenario.seed};
  std::vector<Nanos> cores = std::vector<Nanos>(scenario.costs.shared_cores);  // When each is free.

  std::uint64_t trace = 0;  // A digest of every frame's arrival.
  std::uint64_t busiest_link = 0;
};

// The launcher or an agent: the product's Branch, with simulated links, starters and a processor in
// place of Link, Children and the event loop.
class Member {
 public:
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  virtual ~Member() = default;

  bool is_alive() const { return alive_; }
  // Of received messages that it still refers to.
  std::size_t peak_bytes_held() const { return peak_held_; }

  // Closes every link, and does no more.
  void leave();
  // Nothing passes either way, and neither end is told.
  void silence_uplink();
  void stall(Nanos time) {
    processor_free_ = std::max(processor_free_, simulation_.queue.now()) + time;
  }

 protected:
  // The actions that concern children are filled in here.
  Member(Simulation& simulation, std::optional<HostId> self, Range descendants,
         overlay::OverlayNode::Actions actions);

  Simulation& simulation() const { return simulation_; }
  overlay::OverlayNode& node() { return node_; }
  // Both run `task` only if this member is still alive.
  void work(Nanos effort, EventQueue::Task task);
  void after(Nanos delay, EventQueue::Task task);

 private:
  // One direction of a link.
  struct Wire {
    Member* sender;
    tree::Neighbour out;
    Member* receiver;
    tree::Neighbour in;
    Wire* reverse = nullptr;
    bool is_sending = false;
    bool is_silent = false;
    bool is_closed = false;  // By its sender, who then hears no more either.
    Nanos last_arrival{};
    std::uint64_t bytes = 0;
  };

  overlay::OverlayNode::Actions with_children(overlay::OverlayNode::Actions actions);
  Nanos spend(Nanos effort);
  void start_child(tree::Neighbour id, Range subtree);
  void link_child(tree::Neighbour id, Range subtree);
  Wire& connect(tree::Neighbour out, Member& receiver, tree::Neighbour in);
  void send_next(Wire& wire);
  void receive(Wire& wire, const tree::net::Frame& frame);
  void count_as_held(tree::net::CreditedMessage& parcel);
  void close(Wire& wire);
  void lose(Wire& own, const std::string& why);

  Simulation& simulation_;
  std::shared_ptr<std::size_t> held_ = std::make_shared<std::size_t>();  // Parcels may outlive us.
  std::size_t peak_held_ = 0;
  std::map<tree::Neighbour, Wire> wires_;  // The branch wakes them even as it is destroyed.
  overlay::OverlayNode node_;
  bool alive_ = true;
  Nanos processor_free_{};
  Nanos network_free_{};

  std::set<tree::Neighbour> cancelled_;
  std::map<overlay::OverlayNode::AckedCommand, std::uint64_t> deadlines_set_;
};

}  // namespace ramify::sim
