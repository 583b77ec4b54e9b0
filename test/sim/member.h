#pragma once

#include <list>
#include <map>
#include <memory>
#include <set>

#include "launcher/overlay/child_state_machine.h"
#include "test/sim/event_queue.h"

namespace ramify::sim {

class Member;

// The clock, the network and the faults that all members share.
struct Simulation {
  const Scenario& scenario;
  std::function<Member&(Range subtree)> start_host;
  std::set<std::uint32_t> unreachable;         // Their ssh fails.
  std::set<std::uint32_t> unresponsive;        // Their ssh hangs.
  std::map<std::uint32_t, Member*> adoptable;  // In a tree that heals, those that have the plan.

  EventQueue queue;
  Random random{scenario.seed};
  std::vector<Nanos> cores = std::vector<Nanos>(scenario.costs.shared_cores);  // When each is free.

  std::uint64_t trace = 0;  // A digest of every frame's arrival.
  std::uint64_t busiest_link = 0;
  std::uint64_t bytes_carried = 0;
};

// Runs a task after a delay, unless it is set again or its member has exited.
class SimulatedTimer {
 public:
  explicit SimulatedTimer(Member& member) : member_(member) {}
  // An empty task only cancels.
  void set(Nanos delay, EventQueue::Task task);

 private:
  Member& member_;
  std::uint64_t times_set_ = 0;
};

// The launcher or an agent. It gives the product's OverlayNode and ChildStateMachine simulated
// links, launch commands and a processor, in place of Link, Children and the event loop.
class Member {
 public:
  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;
  virtual ~Member() = default;

  virtual overlay::OverlayNode& node() = 0;
  bool is_alive() const { return alive_; }
  // The most bytes of received messages that it has held at once.
  std::size_t peak_bytes_held() const { return peak_held_; }

  // Closes every link, and does no more.
  void exit(std::optional<tree::net::Farewell> farewell = std::nullopt);
  // With these two, nothing passes either way, and neither end is told.
  void silence_parent_link() { silence(*wires_.at(tree::Neighbour::parent)); }
  void cut_off();
  void stall(Nanos time) {
    processor_free_ = std::max(processor_free_, simulation_.queue.now()) + time;
  }

  // These run `task` only if this member is still alive.
  void work(Nanos effort, EventQueue::Task task);
  // Each of `threads` does the work on a processor of its own, which leaves the member's free.
  void work_in_threads(std::uint32_t threads, Nanos effort, EventQueue::Task task);
  void after(Nanos delay, EventQueue::Task task);

 protected:
  explicit Member(Simulation& simulation) : simulation_(simulation) {}

  Simulation& simulation() const { return simulation_; }
  // Fills in the actions that concern children.
  overlay::OverlayNode::Actions with_children(overlay::OverlayNode::Actions actions);
  // An agent of a tree that heals has its plan. It exits if its host has such an agent already.
  void await_new_parents(HostId self);

 private:
  // A child's ssh, as a shell around the product's state machine.
  class Child final : public overlay::ChildStateMachine::Shell {
   public:
    Child(Member& parent, tree::Neighbour id, Range subtree);
    overlay::ChildStateMachine& machine() { return machine_; }
    // The process fails a little later, with these words.
    void fail_process(std::string errors);

   private:
    Status launch(const overlay::LaunchMethod& method) override;
    void close(tree::net::Farewell farewell) override;
    void signal_process(int /*signal*/) override {}
    void set_timer(Duration delay, EventQueue::Task task) override {
      timer_.set(delay, std::move(task));
    }
    std::string_view stderr_tail() override { return errors_; }
    void on_logged_in();
    Member* find_agent();

    Member& parent_;
    tree::Neighbour id_;
    Range subtree_;
    bool only_adopts_;
    overlay::ChildStateMachine machine_;
    SimulatedTimer timer_{parent_};
    std::string errors_;
    bool is_closed_ = false;
  };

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

  Nanos spend(Nanos effort);
  Nanos spend_on_shared_core(Nanos effort);
  Wire& connect(tree::Neighbour out, Member& receiver, tree::Neighbour in);
  void send_next(Wire& wire);
  void receive(Wire& wire, const tree::net::Frame& frame);
  void count_as_held(tree::net::CreditedMessage& message);
  void close(Wire& wire, std::optional<tree::net::Farewell> farewell);
  static void silence(Wire& wire);
  void on_link_lost(Wire& own, std::optional<tree::net::Farewell> farewell);
  void on_parent_lost(const Wire& own, std::optional<tree::net::Farewell> farewell);
  Duration orphan_timeout() const;

  Simulation& simulation_;
  std::shared_ptr<std::size_t> held_ = std::make_shared<std::size_t>();  // Messages may outlive us.
  std::size_t peak_held_ = 0;
  std::list<Wire> all_wires_;
  std::map<tree::Neighbour, Wire*> wires_;  // The latest to each neighbour.
  std::uint32_t depth_ = 0;
  bool is_adoptable_ = false;
  bool is_cut_off_ = false;
  SimulatedTimer orphan_timer_{*this};
  bool alive_ = true;
  Nanos processor_free_{};
  Nanos network_free_{};

  std::map<tree::Neighbour, Child> children_;
  std::map<overlay::OverlayNode::AckedCommand, SimulatedTimer> deadlines_;
};

}  // namespace ramify::sim
