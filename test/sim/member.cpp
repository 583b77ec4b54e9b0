#include "test/sim/member.h"

#include <sys/wait.h>

namespace ramify::sim {
namespace {

using tree::Neighbour;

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
      machine_(*this, parent.node(), id, {.command = {"ssh"}, .name = "ssh"},
               parent.simulation_.scenario.start_timeout) {}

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
  Simulation& simulation = parent_.simulation_;
  const std::uint32_t host = subtree_.first;
  if (is_closed_ || simulation.unresponsive.contains(host)) return;
  if (simulation.unreachable.contains(host) ||
      (!parent_.node().is_root() && simulation.scenario.only_launcher_reaches.contains(host))) {
    machine_.on_link_failed(std::nullopt);
    fail_process("no route");
    return;
  }
  Member& child = simulation.start_host(subtree_);
  child.spend(simulation.scenario.costs.agent);
  Wire& down = parent_.connect(id_, child, Neighbour::parent);
  Wire& up = child.connect(Neighbour::parent, parent_, id_);
  down.reverse = &up;
  up.reverse = &down;
  machine_.on_linked(false);
}

void Member::Child::fail_process(std::string errors) {
  errors_ = std::move(errors);
  parent_.after(process_exit_delay, [this] { machine_.on_process_exit(W_EXITCODE(255, 0)); });
}

void Member::Child::close() {
  is_closed_ = true;
  if (parent_.wires_.contains(id_)) parent_.close(parent_.wires_.at(id_));
}

Member::Wire& Member::connect(Neighbour out, Member& receiver, Neighbour in) {
  Wire& wire = wires_[out] = {this, out, &receiver, in};
  const auto wake = [this, &wire] {
    if (!std::exchange(wire.is_sending, true))
      simulation_.queue.after({}, [this, &wire] { send_next(wire); });
  };
  node().mux(out).on_sendable(wake);
  wake();
  return wire;
}

void Member::send_next(Wire& wire) {
  auto frame = wire.is_closed || wire.is_silent ? std::nullopt : node().mux(wire.out).next_frame();
  wire.is_sending = frame.has_value();
  if (!frame) return;
  node().on_frames_sent();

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
  require(*held_ <= wires_.size() * streams_in_use *
                        (tree::net::window_size + 2 * tree::net::max_payload_size),
          "a queue grows: a member with {} links holds {} bytes", wires_.size(), *held_);
}

// The other end learns of it after all that was sent before.
void Member::close(Wire& wire) {
  if (std::exchange(wire.is_closed, true)) return;
  simulation_.queue.at(
      std::max(wire.last_arrival, simulation_.queue.now() + simulation_.scenario.costs.latency),
      [&wire] {
        if (!wire.is_silent)
          wire.receiver->work(
              {}, [&wire] { wire.receiver->on_link_lost(*wire.reverse, "the link closed"); });
      });
}

void Member::on_link_lost(Wire& own, const std::string& why) {
  if (own.is_closed) return;
  if (own.out == Neighbour::parent) {
    exit();
    return;
  }
  close(own);
  Child& child = children_.at(own.out);
  child.machine().on_link_lost({why});
  if (!own.is_silent) child.fail_process("connection closed");
}

void Member::exit() {
  alive_ = false;
  for (auto& [neighbour, wire] : wires_) close(wire);
}

void Member::silence_parent_link() {
  Wire& up = wires_.at(Neighbour::parent);
  for (Wire* wire : {&up, up.reverse}) {
    wire->is_silent = true;
    wire->sender->after(simulation_.scenario.link_timeout,
                        [wire] { wire->sender->on_link_lost(*wire, "it is silent"); });
  }
}

}  // namespace ramify::sim
