#include "test/sim/member.h"

#include <sys/wait.h>

#include "launcher/overlay/adoption.h"
#include "tree/shape.h"

namespace ramify::sim {
namespace {

using tree::Neighbour;
using tree::net::Farewell;

constexpr std::size_t frame_overhead = 20;  // A header and an authenticator.
constexpr std::size_t max_frame_size = std::size_t{256} * 1024;
constexpr Nanos process_exit_delay = 5ms;

Nanos effort_for(const Costs& costs, std::size_t bytes) {
  return costs.frame + costs.kilobyte * static_cast<std::int64_t>(bytes) / 1000;
}

}  // namespace

void SimulatedTimer::set(Nanos delay, EventQueue::Task task) {
  ++times_set_;
  if (!task) return;
  member_.after(delay, [this, number = times_set_, task = std::move(task)] {
    if (number == times_set_) task();
  });
}

overlay::OverlayNode::Actions Member::with_children(overlay::OverlayNode::Actions actions) {
  actions.start_child = [this](Neighbour id, Range subtree) {
    children_.try_emplace(id, *this, id, subtree).first->second.machine().start();
  };
  actions.cancel_child = [this](Neighbour id) { children_.at(id).machine().disconnect(true); };
  actions.disconnect_child = [this](Neighbour id) { children_.at(id).machine().disconnect(); };
  actions.set_deadline = [this](overlay::OverlayNode::AckedCommand acked, Duration time) {
    deadlines_.try_emplace(acked, *this).first->second.set(time, [this, acked] {
      node().on_ack_timeout(acked);
    });
  };
  return actions;
}

// Returns when the work is done.
Nanos Member::spend(Nanos effort) {
  const Nanos now = simulation_.queue.now();
  processor_free_ = std::max(processor_free_, now) + effort;
  return processor_free_ = std::max(processor_free_, spend_on_shared_core(effort));
}

// Returns when the work is done, if nothing but other work on the shared cores delays it.
Nanos Member::spend_on_shared_core(Nanos effort) {
  const Nanos now = simulation_.queue.now();
  if (simulation_.cores.empty()) return now + effort;
  Nanos& core = *std::ranges::min_element(simulation_.cores);
  return core = std::max(core, now) + effort;
}

void Member::work(Nanos effort, EventQueue::Task task) {
  after(spend(effort) - simulation_.queue.now(), std::move(task));
}

void Member::work_in_threads(std::uint32_t threads, Nanos effort, EventQueue::Task task) {
  Nanos done = simulation_.queue.now();
  for (std::uint32_t i = 0; i < threads; ++i) done = std::max(done, spend_on_shared_core(effort));
  after(done - simulation_.queue.now(), std::move(task));
}

void Member::after(Nanos delay, EventQueue::Task task) {
  simulation_.queue.after(delay, [this, task = std::move(task)] {
    if (alive_) task();
  });
}

Member::Child::Child(Member& parent, Neighbour id, Range subtree)
    : parent_(parent),
      id_(id),
      subtree_(subtree),
      only_adopts_(parent.node().has_heard_from(tree::root_of(subtree))),
      machine_(*this, parent.node(), id, {.command = {"ssh"}, .name = "ssh"},
               only_adopts_ ? overlay::adoption_timeout(parent.simulation_.scenario.tree())
                            : parent.simulation_.scenario.start_timeout) {}

Status Member::Child::launch(const overlay::LaunchMethod& /*method*/) {
  Simulation& simulation = parent_.simulation_;
  const Nanos jitter(
      simulation.random.between(std::int64_t{0}, simulation.scenario.jitter.count()));
  parent_.work(simulation.scenario.costs.launch,
               [this, delay = simulation.scenario.costs.login + jitter] {
                 parent_.after(delay, [this] { on_logged_in(); });
               });
  return {};
}

void Member::Child::on_logged_in() {
  if (is_closed_ || parent_.is_cut_off_ ||
      parent_.simulation_.unresponsive.contains(subtree_.first))
    return;
  Member* const child = find_agent();
  if (!child) {
    machine_.on_link_failed(std::nullopt);
    fail_process("no route");
    return;
  }
  child->depth_ = parent_.node().is_root() ? 0 : parent_.depth_ + 1;
  if (child->wires_.contains(Neighbour::parent)) {
    child->close(*child->wires_.at(Neighbour::parent), std::nullopt);
    child->node().replace_parent();
    child->orphan_timer_.set({}, nullptr);
  }
  Wire& down = parent_.connect(id_, *child, Neighbour::parent);
  Wire& up = child->connect(Neighbour::parent, parent_, id_);
  down.reverse = &up;
  up.reverse = &down;
  machine_.on_linked(false);
}

// Returns the agent that the host has already, or else a new one, if the login leads to either.
Member* Member::Child::find_agent() {
  Simulation& simulation = parent_.simulation_;
  const std::uint32_t host = subtree_.first;
  const bool by_launcher = parent_.node().is_root();
  if (simulation.unreachable.contains(host) ||
      (!by_launcher && simulation.scenario.only_launcher_reaches.contains(host)))
    return nullptr;
  if (Member* const agent = simulation.adoptable[host]; agent && agent->alive_)
    return by_launcher || parent_.depth_ < agent->depth_ ? agent : nullptr;
  if (only_adopts_) return nullptr;
  Member& agent = simulation.start_host(subtree_);
  agent.spend(simulation.scenario.costs.agent);
  return &agent;
}

void Member::await_new_parents(HostId self) {
  Member*& agent = simulation_.adoptable[number(self)];
  if (agent && agent->alive_) return exit();
  agent = this;
  is_adoptable_ = true;
}

void Member::Child::fail_process(std::string errors) {
  errors_ = std::move(errors);
  parent_.after(process_exit_delay, [this] { machine_.on_process_exit(W_EXITCODE(255, 0)); });
}

void Member::Child::close(Farewell farewell) {
  is_closed_ = true;
  if (parent_.wires_.contains(id_)) parent_.close(*parent_.wires_.at(id_), farewell);
}

Member::Wire& Member::connect(Neighbour out, Member& receiver, Neighbour in) {
  Wire& wire = all_wires_.emplace_back(Wire{this, out, &receiver, in});
  wires_[out] = &wire;
  const auto wake = [this, &wire] {
    if (!std::exchange(wire.is_sending, true))
      simulation_.queue.after({}, [this, &wire] { send_next(wire); });
  };
  node().mux(out).on_sendable(wake);
  wake();
  return wire;
}

void Member::send_next(Wire& wire) {
  if (wire.is_closed || wire.is_silent) return;
  auto frame = node().mux(wire.out).next_frame();
  wire.is_sending = frame.has_value();
  node().on_frames_sent();
  if (!frame) return;

  const std::size_t size = frame->payload.size() + frame_overhead;
  require(size <= max_frame_size, "a frame has {} bytes", size);
  simulation_.bytes_carried += size;
  simulation_.busiest_link = std::max(simulation_.busiest_link, wire.bytes += size);

  const Costs& costs = simulation_.scenario.costs;
  const Nanos on_wire(
      static_cast<std::int64_t>(static_cast<double>(size) / costs.bytes_per_second * 1e9));
  network_free_ = std::max(network_free_, spend(effort_for(costs, size))) + on_wire;
  simulation_.queue.at(network_free_, [this, &wire] { send_next(wire); });

  const Nanos jitter(
      simulation_.random.between(std::int64_t{0}, simulation_.scenario.jitter.count()));
  wire.last_arrival = std::max(wire.last_arrival, network_free_ + costs.latency + jitter);
  simulation_.queue.at(
      wire.last_arrival, [&wire, effort = effort_for(costs, size), sent = std::move(*frame)] {
        if (!wire.is_silent)
          wire.receiver->work(effort, [&wire, sent] { wire.receiver->receive(wire, sent); });
      });
}

void Member::receive(Wire& wire, const tree::net::Frame& frame) {
  if (wire.reverse->is_closed) return;
  simulation_.trace =
      Random(simulation_.trace ^ (simulation_.queue.now().count() + frame.payload.size())).next();
  const Status status =
      node().mux(wire.in).receive(frame).and_then([&](std::optional<tree::net::Delivery> message) {
        if (!message) return Status();
        count_as_held(message->message);
        return node().receive(wire.in, std::move(*message));
      });
  if (!status)
    throw Violation("a member refused what its neighbour sent: " + status.error().message);
}

// Whichever queue a message waits in, it is counted until its last copy is gone.
void Member::count_as_held(tree::net::CreditedMessage& message) {
  const std::size_t size = message.bytes.size();
  peak_held_ = std::max(peak_held_, *held_ += size);
  message.credit = {
      nullptr, [held = held_, size, credit = std::move(message.credit)](void*) { *held -= size; }};

  constexpr std::size_t streams_in_use = 2;
  require(*held_ <= all_wires_.size() * streams_in_use *
                        (tree::net::window_size + 2 * tree::net::max_payload_size),
          "a queue grows: a member with {} links holds {} bytes", all_wires_.size(), *held_);
}

// The other end learns of it after all that was sent before.
void Member::close(Wire& wire, std::optional<Farewell> farewell) {
  if (std::exchange(wire.is_closed, true)) return;
  simulation_.queue.at(
      std::max(wire.last_arrival, simulation_.queue.now() + simulation_.scenario.costs.latency),
      [&wire, farewell] {
        if (!wire.is_silent)
          wire.receiver->work(
              {}, [&wire, farewell] { wire.receiver->on_link_lost(*wire.reverse, farewell); });
      });
}

void Member::on_link_lost(Wire& own, std::optional<Farewell> farewell) {
  if (own.is_closed) return;
  close(own, std::nullopt);
  if (own.out == Neighbour::parent) return on_parent_lost(own, farewell);
  Child& child = children_.at(own.out);
  child.machine().on_link_lost({own.is_silent ? "it is silent" : "the link closed"});
  if (!own.is_silent) child.fail_process("connection closed");
}

void Member::on_parent_lost(const Wire& own, std::optional<Farewell> farewell) {
  using enum overlay::OrphanAction;
  switch (is_adoptable_ ? overlay::decide({farewell, own.is_silent, depth_ == 0})
                        : end_with_children) {
    case await_adoption: orphan_timer_.set(orphan_timeout(), [this] { exit(); }); break;
    case end_alone: exit(); break;
    case end_with_children: exit(Farewell::step_ended); break;
  }
}

Duration Member::orphan_timeout() const {
  return overlay::orphan_timeout(simulation_.scenario.tree(), is_adoptable_ ? depth_ : 0);
}

void Member::exit(std::optional<Farewell> farewell) {
  alive_ = false;
  for (const auto& [neighbour, wire] : wires_) close(*wire, farewell);
}

void Member::silence(Wire& wire) {
  for (Wire* end : {&wire, wire.reverse}) {
    if (std::exchange(end->is_silent, true)) continue;
    Member& sender = *end->sender;
    sender.after(end->out == Neighbour::parent ? sender.orphan_timeout()
                                               : sender.simulation_.scenario.link_timeout,
                 [end] { end->sender->on_link_lost(*end, std::nullopt); });
  }
}

void Member::cut_off() {
  is_cut_off_ = true;
  for (const auto& [neighbour, wire] : wires_) silence(*wire);
}

}  // namespace ramify::sim
