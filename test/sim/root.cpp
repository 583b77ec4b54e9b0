#include "test/sim/root.h"

#include "test/layouts.h"

namespace ramify::sim {
namespace {

using overlay::SubtreeState;

constexpr std::size_t usual_environment_size = 4096;

pmi::World world_of(const Scenario& scenario) {
  pmi::World world{.layout = block_layout(Counts(scenario.hosts, scenario.ranks_per_host))};
  for (std::uint32_t host = 0; host < scenario.hosts; ++host)
    world.host_names.push_back(Root::host_name(host));
  return world;
}

}  // namespace

Root::Root(Simulation& simulation)
    : Member(simulation),
      worlds_(world_of(simulation.scenario)),
      root_(*this, worlds_,
            {.limits = {.timeout = 1h, .grace = default_grace},
             .survives = simulation.scenario.survives,
             .heals = simulation.scenario.heals()},
            with_children({.on_output = std::bind_front(&Root::on_output, this)}),
            simulation.queue.time()) {
  proto::LaunchPlan plan;
  *plan.mutable_tree() = simulation.scenario.tree();
  plan.mutable_options()->set_survives(simulation.scenario.survives);
  plan.add_environment(std::string(usual_environment_size, 'x'));
  root_.start(std::move(plan));
}

void Root::set_timer(TimePoint time) {
  next_tick_.set({}, nullptr);
  if (time != TimePoint::max()) next_tick_.set(time - now(), [this] { root_.tick(); });
}

step::StepRoot::OutputState Root::output_state() const {
  const bool errors_ended = reached_.contains(SubtreeState::errors_ended);
  return {unread_.empty(), errors_ended,
          errors_ended && reached_.contains(SubtreeState::output_ended)};
}

void Root::finish() {
  end_ = simulation().queue.now();
  if (node().heals()) {
    for (const HostId host : node().hosts_before(SubtreeState::clean).members()) on_host_lost(host);
  }
  exit(tree::net::Farewell::step_ended);
}

void Root::on_host_lost(HostId host) {
  require(lost_hosts_.insert(number(host)).second, "host {} was lost twice", number(host));
}

void Root::on_state(SubtreeState state) {
  require(reached_.insert(state).second, "the tree reached state {} twice", number(state));
}

void Root::on_output(tree::net::Stream /*stream*/, tree::net::CreditedMessage fragment) {
  if (node().heals()) {
    std::string_view text = fragment.bytes.view();
    const auto host = take_integer<std::uint32_t>(text);
    require(take_integer<std::uint64_t>(text) == bytes_by_host_[host],
            "output of host {} is lost or repeated", host);
    bytes_by_host_[host] += text.size();
  }
  unread_.push_back(std::move(fragment));
  if (unread_.size() == 1) read_output();
}

void Root::read_output() {
  const std::size_t size = unread_.front().bytes.size();
  const double seconds = static_cast<double>(size) / simulation().scenario.reader_bytes_per_second;
  after(Nanos(static_cast<std::int64_t>(seconds * 1e9)), [this, size] {
    bytes_read_ += size;
    unread_.pop_front();
    unread_.empty() ? root_.update() : read_output();
  });
}

}  // namespace ramify::sim
