#include "launcher/overlay/overlay_node.h"

#include <array>
#include <csignal>
#include <utility>

#include "pmi/world.h"
#include "tree/shape.h"

namespace ramify::overlay {
namespace {

using proto::AgentReport;
using tree::Neighbour;
using tree::net::Stream;

constexpr std::array all_states{SubtreeState::linked, SubtreeState::ranks_ended,
                                SubtreeState::clean, SubtreeState::output_ended,
                                SubtreeState::errors_ended};
// Each is shorter than the launcher's own wait for the whole tree.
constexpr Duration status_ack_timeout{1500};
constexpr Duration kill_ack_timeout{4000};

}  // namespace

OverlayNode::OverlayNode(std::optional<HostId> self, Range descendants, Actions actions, bool heals)
    : actions_(std::move(actions)),
      descendants_(descendants),
      routes_(self, heals),
      allgather_(routes_),
      router_(routes_, actions_.on_message),
      filter_(heals) {
  for (const SubtreeState state : all_states) pending_[state] = own_host();
}

void OverlayNode::send_input(tree::net::CreditedMessage input) {
  if (!is_root()) actions_.on_input(input);
  if (input_for_all_) {
    routes_.send_down(Stream::input, input);
  } else if (is_root()) {
    routes_.send_toward(HostId{0}, Stream::input, std::move(input));
  }
}

void OverlayNode::send_copy_block(const tree::net::CreditedMessage& block) {
  routes_.send_down(Stream::files, block);
  if (!is_root()) actions_.on_copy_block(block);
}

void OverlayNode::add_world(const proto::LaunchPlan& plan) {
  start_subtrees(pmi::World::decode(plan.world()).hosts_in_step(), plan);
}

void OverlayNode::remove_world(Range hosts) {
  for (const Neighbour child : routes_.children_with(HostSet(hosts))) {
    actions_.disconnect_child(child);
    drop_child(child);
    subtrees_.erase(child);
  }
  proto::AgentCommand command;
  command.mutable_world_removed()->set_first(hosts.first);
  command.mutable_world_removed()->set_end(hosts.end);
  broadcast(command);
}

void OverlayNode::report(const AgentReport& report) {
  if (!(reports_every_failure_ && report.has_failure()) && !filter_.should_forward(report)) return;
  if (!is_root()) {
    report_to_parent(report);
  } else if (report.has_orphan()) {
    add_child({report.orphan().first_host(), report.orphan().end_host()});
  } else if (report.has_loss_details() && heals()) {
    heal(report.loss_details());
  } else {
    actions_.on_report(report);
  }
}

// The answers to queries are merged on each level, even in a tree that heals.
void OverlayNode::report_to_parent(const AgentReport& report) {
  if (report.has_ack() || report.has_status_reply() || report.has_query_result()) {
    routes_.send_to_neighbour(Neighbour::parent, Stream::control, {serialize(report)});
  } else {
    routes_.send_up(Stream::control, {serialize(report)});
  }
}

void OverlayNode::report(proto::Failure failure) {
  AgentReport message;
  *message.mutable_failure() = std::move(failure);
  report(message);
}

void OverlayNode::pass_output(Stream stream, tree::net::CreditedMessage output) {
  is_root() ? actions_.on_output(stream, std::move(output))
            : routes_.send_up(stream, std::move(output));
}

Status OverlayNode::receive(Neighbour from, tree::net::Delivery delivery) {
  using enum SubtreeState;
  const auto accepted = routes_.accept(from, delivery);
  if (!accepted || !*accepted) return accepted.map([](auto&&) {});
  const tree::Sender& sender = **accepted;
  auto& [stream, message] = delivery;
  switch (stream) {
    case Stream::control: return receive_control(sender, message.bytes);
    case Stream::fence: return allgather_.receive_notice(sender, message.bytes);
    case Stream::chunks: return allgather_.receive_chunk(sender, message);
    case Stream::routed: return router_.receive(from, std::move(message));
    case Stream::input: send_input(std::move(message)); break;
    case Stream::files: send_copy_block(message); break;
    case Stream::output:
    case Stream::errors:
      if (message.bytes.empty()) {
        mark_reached(stream == Stream::output ? output_ended : errors_ended,
                     routes_.hosts_of(sender));
      } else {
        pass_output(stream, std::move(message));
      }
  }
  return {};
}

void OverlayNode::on_frames_sent() {
  allgather_.flush();
  router_.flush();
}

void OverlayNode::on_child_linked(Neighbour child, bool by_pipe) {
  starting_.erase(child);
  if (!plan_.plan().tree().report_links() || has_heard_from(tree::root_of(subtrees_[child])))
    return;
  AgentReport message;
  message.mutable_linked()->set_host(subtrees_[child].first);
  message.mutable_linked()->set_by_pipe(by_pipe);
  if (!is_root()) message.mutable_linked()->set_parent(number(*routes_.self()));
  report(message);
}

void OverlayNode::on_child_not_started(Neighbour child, const Error& error, std::string advice) {
  starting_.erase(child);
  if (is_root() && has_heard_from(tree::root_of(subtrees_[child]))) {
    on_child_lost(child, "its parent was lost, and it could not be adopted: " + error.message,
                  true);
  } else if (is_root()) {
    proto::Failure failure;
    failure.set_subtree_end(subtrees_[child].end);
    failure.set_host(subtrees_[child].first);
    error.code == ErrorCode::timed_out ? failure.set_start_timed_out(error.message)
                                       : failure.set_unreachable(error.message);
    failure.set_lacks_ramify(error.code == ErrorCode::not_installed);
    failure.set_advice(std::move(advice));
    heals() ? heal(failure) : report(std::move(failure));
    drop_failed_child(child);
  } else {
    report_orphan(subtrees_[child]);
    drop_child(child);
  }
}

void OverlayNode::on_child_lost(Neighbour child, std::string reason, bool is_final) {
  AgentReport message;
  message.mutable_failure()->set_host(subtrees_.at(child).first);
  message.mutable_failure()->set_subtree_end(subtrees_.at(child).end);
  message.mutable_failure()->set_lost(std::move(reason));
  report(message);  // The filter drops this if the loss has been reported.
  if (!is_final) return;
  *message.mutable_loss_details() = proto::Failure(message.failure());
  report(message);
  drop_failed_child(child);
}

void OverlayNode::on_ack_timeout(AckedCommand acked) {
  for (const Neighbour child : std::exchange(pending_acks_[acked], {})) {
    if (acked == AckedCommand::status_query) {
      if (pending_status_.contains(child))
        merge(*status_.mutable_silent(), make_summary(tree::root_of(subtrees_[child]), {}));
      stop_awaiting_status(child);
    } else {
      actions_.cancel_child(child);
      on_child_lost(child, "it did not confirm that its ranks are gone; check there", true);
    }
  }
}

HostSet OverlayNode::hosts_below() const {
  HostSet hosts;
  for (const auto& [child, subtree] : subtrees_) hosts |= routes_.hosts_behind(child);
  return hosts;
}

HostSet OverlayNode::hosts_before(SubtreeState state) const {
  return pending_.at(state) - own_host();
}

void OverlayNode::execute(const proto::AgentCommand& command, const Bytes& encoded) {
  routes_.send_down(Stream::control, {encoded});
  if (command.has_status_query()) begin_status_query(command.status_query().number());
  if (command.end_with_signal() == SIGKILL) await_acks(AckedCommand::kill);
  actions_.on_command(command);
  if (command.has_plan()) {
    apply_plan(command.plan());
  } else if (command.has_tree_complete()) {
    plan_.Clear();
    host_table_ = {};
    allgather_.open();
    router_.open();
  } else if (command.has_end_with_signal()) {
    ending_ = true;
    if (heals() && !is_root()) reports_every_failure_ = false;
    cancel_starting_children();
  }
}

// An adoption goes on, since that subtree's ranks must hear of the end.
void OverlayNode::cancel_starting_children() {
  for (const Neighbour child : std::set(starting_)) {
    if (has_heard_from(tree::root_of(subtrees_[child]))) continue;
    starting_.erase(child);
    actions_.cancel_child(child);
    if (heals()) report_orphan(subtrees_[child]);  // The launcher then stops waiting for it.
    drop_child(child);
  }
}

void OverlayNode::apply_plan(const proto::LaunchPlan& plan) {
  // Input for any host but the first is broadcast, and the other hosts drop it.
  input_for_all_ = plan.options().input() == proto::RankOptions::ALL_RANKS || plan.input_host() > 0;
  fanout_ = plan.tree().fanout();
  is_farm_ = plan.has_farm();
  reports_every_failure_ = is_farm_ || plan.options().survives() || (heals() && is_root());
  // A farm's root sends only to hosts that it has heard from, whose routes are settled.
  if (is_farm_) router_.open();
  start_subtrees(descendants_, plan);

  if (plan.options().copies().empty()) {
    reach(SubtreeState::linked);
  } else if (heals() && !is_root()) {
    report(AgentReport());  // The launcher must hear from this host before any below it.
  }
  if (!is_root()) return;
  for (const SubtreeState state : all_states) reach(state);  // The launcher has no ranks.
}

void OverlayNode::start_subtrees(Range hosts, const proto::LaunchPlan& plan) {
  *plan_.mutable_plan() = plan;
  host_table_.assign(plan.hosts().begin(), plan.hosts().end());
  first_listed_host_ = plan.first_listed_host();
  const auto launcher_hosts = load_ranges<HostId>(plan.tree().launcher_hosts());
  for (const Range subtree : tree::divide(hosts, fanout_)) {
    launcher_hosts.contains(tree::root_of(subtree)) ? report_orphan(subtree) : add_child(subtree);
  }
}

void OverlayNode::add_child(Range subtree) {
  const bool adopts = has_heard_from(tree::root_of(subtree));
  if (ending_ && !adopts) {
    routes_.detach(routes_.next_hop(tree::root_of(subtree)), subtree);
    return mark_gone(HostSet(subtree));
  }
  if (!adopts && (is_root() || !heals())) {
    for (const SubtreeState state : all_states) pending_[state].insert(subtree);
  }
  if (!adopts && !host_table_.empty()) {  // A child gets only the entries of its own subtree.
    const auto first = host_table_.begin() + (subtree.first - first_listed_host_);
    plan_.mutable_plan()->mutable_hosts()->Assign(first, first + subtree.size());
    plan_.mutable_plan()->set_first_listed_host(subtree.first);
  }
  const Neighbour child = routes_.add_child(subtree, adopts ? Bytes() : serialize(plan_));
  subtrees_[child] = subtree;
  starting_.insert(child);
  actions_.start_child(child, subtree);
}

void OverlayNode::report_orphan(Range subtree) {
  AgentReport message;
  message.mutable_orphan()->set_first_host(subtree.first);
  message.mutable_orphan()->set_end_host(subtree.end);
  report(message);
}

void OverlayNode::await_acks(AckedCommand acked) {
  if (!is_root()) {
    AgentReport message;
    message.mutable_ack();
    report(message);
  }
  const bool kills = acked == AckedCommand::kill;
  std::set<Neighbour>& pending_acks = pending_acks_[acked];
  for (const auto& [child, subtree] : subtrees_) {
    const HostSet& hosts = routes_.hosts_behind(child);
    const bool knows_states = is_root() || !heals();
    const bool is_done = kills && knows_states && !pending_[SubtreeState::clean].intersects(hosts);
    if (!is_done && !starting_.contains(child) && !hosts.empty()) pending_acks.insert(child);
  }
  if (!pending_acks.empty())
    actions_.set_deadline(acked, kills ? kill_ack_timeout : status_ack_timeout);
}

// Any earlier query is abandoned. A child that is still starting is listed as unstarted.
void OverlayNode::begin_status_query(std::uint32_t number) {
  await_acks(AckedCommand::status_query);
  status_.Clear();
  status_.set_query_number(number);
  for (const Neighbour child : starting_) {
    const HostId host = tree::root_of(subtrees_[child]);
    merge(has_heard_from(host) ? *status_.mutable_silent() : *status_.mutable_unstarted(),
          make_summary(host, {}));
  }
  pending_status_ = {std::nullopt};
  for (const Neighbour child : pending_acks_[AckedCommand::status_query])
    pending_status_.insert(child);
  if (is_root()) stop_awaiting_status(std::nullopt);
}

void OverlayNode::on_status_reply(Member from, const proto::StatusReply& reply) {
  if (reply.query_number() != status_.query_number() || !pending_status_.contains(from)) return;
  merge(status_, reply);
  stop_awaiting_status(from);
}

void OverlayNode::stop_awaiting_status(Member member) {
  if (pending_status_.erase(member) == 0 || !pending_status_.empty()) return;
  AgentReport message;
  *message.mutable_status_reply() = status_;
  report(message);
}

Status OverlayNode::receive_control(const tree::Sender& from, const Bytes& message) {
  if (from.link == Neighbour::parent) {
    proto::AgentCommand command;
    if (!deserialize(message.view(), command)) return fail("it sent a malformed command");
    // A parent cannot always know that it adopts an agent which has its plan.
    if (!command.has_plan() || fanout_ == 0) execute(command, message);
    return {};
  }

  AgentReport received;
  if (!deserialize(message.view(), received)) return fail("it sent a malformed report");
  const auto reach = [&](SubtreeState state) { mark_reached(state, routes_.hosts_of(from)); };
  switch (received.kind_case()) {
    case AgentReport::kSubtreeLinked: reach(SubtreeState::linked); break;
    case AgentReport::kSubtreeClean: reach(SubtreeState::clean); break;
    case AgentReport::kStatusReply: on_status_reply(from.link, received.status_reply()); break;
    case AgentReport::kQueryResult: actions_.on_query_result(received.query_result()); break;
    case AgentReport::kAck: clear_pending_acks(from.link); break;
    case AgentReport::kRanksEnded:
      add_usage(received.ranks_ended());
      reach(SubtreeState::ranks_ended);
      break;
    case AgentReport::kOrphan:
      if (const Range orphan{received.orphan().first_host(), received.orphan().end_host()};
          !is_root()) {
        routes_.detach(from.link, orphan);
        mark_gone(HostSet(orphan));
      }
      [[fallthrough]];
    default: report(received);
  }
  return {};
}

void OverlayNode::clear_pending_acks(Neighbour child) {
  for (auto& [acked, pending_acks] : pending_acks_) pending_acks.erase(child);
}

void OverlayNode::drop_child(Neighbour child) {
  const HostSet hosts = routes_.hosts_behind(child);
  clear_pending_acks(child);
  routes_.remove(child);
  stop_awaiting_status(child);
  mark_gone(hosts);
  on_frames_sent();  // The messages that were queued for the child have held credit.
}

void OverlayNode::drop_failed_child(Neighbour child) {
  HostSet cut_off = is_farm_ ? routes_.hosts_behind(child) : HostSet();
  cut_off.erase(tree::root_of(subtrees_[child]));
  drop_child(child);
  for (const Range hosts : cut_off.ranges()) {
    for (const Range subtree : tree::divide(hosts, fanout_)) report_orphan(subtree);
  }
}

// A subtree that another link leads to has been adopted before, or the lost host could not start
// it.
void OverlayNode::heal(const proto::Failure& loss) {
  const Range subtree{loss.host(), loss.subtree_end()};
  const Neighbour link = routes_.next_hop(tree::root_of(subtree));
  actions_.on_host_lost(loss);
  routes_.give_up(tree::root_of(subtree));
  for (const Range below : tree::divide(tree::below_root(subtree), fanout_)) {
    if (routes_.hosts_behind(link).contains(tree::root_of(below))) add_child(below);
  }
  mark_gone(HostSet({subtree.first, subtree.first + 1}));
}

void OverlayNode::mark_gone(const HostSet& hosts) {
  for (const SubtreeState state : all_states) mark_reached(state, hosts);
}

void OverlayNode::mark_reached(SubtreeState state, const HostSet& hosts) {
  HostSet& pending = pending_[state];
  if (!hosts.intersects(pending)) return;
  for (const Range range : hosts.ranges()) pending.erase(range);
  if (pending.empty()) {
    is_root() ? actions_.on_state(state) : report_state(state);
  } else {
    actions_.on_subtree_advanced();
  }
}

// The end of an output stream is an empty message in that stream, so that it cannot overtake.
void OverlayNode::report_state(SubtreeState state) {
  AgentReport message;
  switch (state) {
    case SubtreeState::output_ended: routes_.send_up(Stream::output, {}); return;
    case SubtreeState::errors_ended: routes_.send_up(Stream::errors, {}); return;
    case SubtreeState::linked: message.mutable_subtree_linked(); break;
    case SubtreeState::ranks_ended: *message.mutable_ranks_ended() = usage_; break;
    case SubtreeState::clean: message.mutable_subtree_clean(); break;
  }
  report(message);
}

}  // namespace ramify::overlay
