#include "test/sim/member.h"

#include "launcher/spec/step_spec.h"

namespace ramify::sim {
namespace {

using tree::Neighbour;

constexpr std::size_t frame_overhead = 20;  // A header and an authenticator.
constexpr std::size_t max_frame_size = std::size_t{256} * 1024;
constexpr Nanos explanation_delay = 5ms;

Nanos effort_for(const Costs& costs, std::size_t bytes) {
  return costs.frame + costs.kilobyte * static_cast<std::int64_t>(bytes) / 1000;
}

}  // namespace

Member::Member(Simulation& simulation, std::optional<HostId> self, Range descendants,
               overlay::OverlayNode::Actions actions)
    : simulation_(simulation), node_(self, descendants, with_children(std::move(actions))) {}

overlay::OverlayNode::Actions Member::with_children(overlay::OverlayNode::Actions actions) {
  actions.start_child = std::bind_front(&Member::start_child, this);
  actions.cancel_child = [this](Neighbour id) {
    cancelled_.insert(id);
    if (wires_.contains(id)) close(wires_.at(id));
  };
  actions.set_deadline = [this](overlay::OverlayNode::AckedCommand acked, Duration time) {
    after(time, [this, acked, number = ++deadlines_set_[acked]] {
      if (deadlines_set_[acked] == number) node_.on_ack_timeout(acked);
    });
  };
  return actions;
}

// Returns when the work is done.
Nanos Member::spend(Nanos effort) {
  const Nanos now = simulation_.queue.now();
  processor_free_ = std::max(processor_free_, now) + effort;
  if (!simulation_.cores.empty()) {
    Nanos& core = *std::ranges::min_element(simulation_.cores);
    core = std::max(core, now) + effort;
    processor_free_ = std::max(processor_free_, core);
  }
  return processor_free_;
}

void Member::work(Nanos effort, EventQueue::Task task) {
  after(spend(effort) - simulation_.queue.now(), std::move(task));
}

void Member::after(Nanos delay, EventQueue::Task task) {
  simulation_.queue.after(delay, [this, task = std::move(task)] {
    if (alive_) task();
  });
}

void Member::start_child(Neighbour id, Range subtree) {
  work(simulation_.scenario.costs.starter, [=, this] {
    after(simulation_.scenario.costs.login, [=, this] {
      if (!cancelled_.contains(id)) link_child(id, subtree);
    });
  });
}

void Member::link_child(Neighbour id, Range subtree) {
  if (simulation_.unreachable.contains(subtree.first) ||
      (!node_.is_root() && simulation_.scenario.only_launcher_reaches.contains(subtree.first))) {
    node_.on_child_not_started(id, {"no route"});
    return;
  }
  Member& child = simulation_.start_host(subtree);
  child.spend(simulation_.scenario.costs.agent);
  Wire& down = connect(id, child, Neighbour::parent);
  Wire& up = child.connect(Neighbour::parent, *this, id);
  down.reverse = &up;
  up.reverse = &down;
  node_.on_child_linked(id, false);
}

Member::Wire& Member::connect(Neighbour out, Member& receiver, Neighbour in) {
  Wire& wire = wires_[out] = {this, out, &receiver, in};
  const auto wake = [this, &wire] {
    if (!std::exchange(wire.is_sending, true))
      simulation_.queue.after({}, [this, &wire] { send_next(wire); });
  };
  node_.mux(out).on_sendable(wake);
  wake();
  return wire;
}

void Member::send_next(Wire& wire) {
  auto frame = wire.is_closed || wire.is_silent ? std::nullopt : node_.mux(wire.out).next_frame();
  wire.is_sending = frame.has_value();
  if (!frame) return;
  node_.on_frames_sent();

  const std::size_t size = frame->payload.size() + frame_overhead;
  require(size <= max_frame_size, "a frame has {} bytes", size);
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
      node_.mux(wire.in).receive(frame).and_then([&](std::optional<tree::net::Delivery> message) {
        if (!message) return Status();
        count_as_held(message->message);
        return node_.receive(wire.in, std::move(*message));
      });
  if (!status)
    throw Violation("a member refused what its neighbour sent: " + status.error().message);
}

// Whichever queue a message waits in, it is counted until its last copy is gone.
void Member::count_as_held(tree::net::CreditedMessage& parcel) {
  const std::size_t size = parcel.bytes.size();
  peak_held_ = std::max(peak_held_, *held_ += size);
  parcel.credit = {
      nullptr, [held = held_, size, receipt = std::move(parcel.credit)](void*) { *held -= size; }};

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
          wire.receiver->work({},
                              [&wire] { wire.receiver->lose(*wire.reverse, "the link closed"); });
      });
}

void Member::lose(Wire& own, const std::string& why) {
  if (own.is_closed) return;
  if (own.out == Neighbour::parent) {
    leave();
    return;
  }
  close(own);
  node_.on_child_lost(own.out, why);
  after(explanation_delay, [this, &own, why] {
    if (!cancelled_.contains(own.out)) node_.on_loss_explained(own.out, why);
  });
}

void Member::leave() {
  alive_ = false;
  for (auto& [neighbour, wire] : wires_) close(wire);
}

void Member::silence_uplink() {
  Wire& up = wires_.at(Neighbour::parent);
  for (Wire* wire : {&up, up.reverse}) {
    wire->is_silent = true;
    wire->sender->after(spec::StepSpec().link_timeout,
                        [wire] { wire->sender->lose(*wire, "it is silent"); });
  }
}

}  // namespace ramify::sim
