#include "launcher/farm/farm_tree.h"

#include <csignal>
#include <utility>

#include "base/host_list.h"
#include "launcher/spec/failure.h"

namespace ramify::farm {

using overlay::SubtreeState;

FarmTree::FarmTree(EventLoop& loop, os::Signals& signals, proto::LaunchPlan plan, Events events)
    : plan_(std::move(plan)),
      events_(std::move(events)),
      host_names_(expand_hosts(plan_.world().hosts()).value()),
      node_(std::nullopt, {0, static_cast<std::uint32_t>(host_names_.size())}, node_actions()),
      children_(loop, signals, node_, tree::net::random_secret(), plan_),
      next_send_(loop),
      clean_timer_(loop) {}

overlay::OverlayNode::Actions FarmTree::node_actions() {
  const auto start_child = [this](tree::Neighbour id, Range subtree) {
    for (const HostId host : HostSet(subtree).members()) {
      orders_.erase(host);
      events_.on_host_starting(host);
    }
    children_.set_secret(tree::net::random_secret());  // These hosts may have had agents before.
    children_.start(id, subtree);
  };
  return {
      .start_child = start_child,
      .cancel_child = [this](tree::Neighbour id) { children_.cancel(id); },
      .set_deadline = [this](auto acked, auto time) { children_.set_deadline(acked, time); },
      .on_report = std::bind_front(&FarmTree::on_agent_report, this),
      .on_output = [this](auto, const auto& message) { on_farm_report(message.bytes.view()); },
      .on_state =
          [this](SubtreeState state) {
            if (state == SubtreeState::clean && done_) clean_timer_.soon([this] { disconnect(); });
          },
  };
}

void FarmTree::start() {
  if (std::exchange(has_started_, true)) return;
  proto::AgentCommand command;
  *command.mutable_plan() = std::move(plan_);
  node_.broadcast(command);
}

void FarmTree::on_agent_report(const proto::AgentReport& report) {
  if (report.has_failure()) {
    on_failure(report.failure(), !report.failure().has_lost());
  } else if (report.has_loss_details()) {
    on_failure(report.loss_details(), true);
  } else if (report.has_warning() || report.has_note()) {
    const auto& notice = report.has_note() ? report.note() : report.warning();
    events_.print(fmt::format("{}: {}{}", host_names_.at(notice.host()),
                              notice.has_rank() ? "a task " : "", notice.text()));
  }
}

// A loss is reported at once, and again when its reason is known.
void FarmTree::on_failure(const proto::Failure& failure, bool is_explained) {
  // A batch system signals the agents together with the launcher.
  const bool is_expected = is_interrupted_ && failure.has_agent_signal();
  if (is_explained && !is_expected)
    events_.print(spec::describe_failure(failure, host_names_.at(failure.host()), "").message);
  events_.on_host_lost(HostId{failure.host()});
}

void FarmTree::on_farm_report(std::string_view message) {
  proto::FarmReport report;
  if (!deserialize(message, report) || report.host() >= host_names_.size()) return;
  if (report.ready().has_endpoint()) endpoints_[HostId{report.host()}] = report.ready().endpoint();
  events_.on_report(report);
}

void FarmTree::start_attempt(const Attempt& attempt) {
  proto::FarmOrder::Start& order = *order_for(attempt.first_host()).add_starts();
  order.set_id(number(attempt.id));
  order.set_line(attempt.task.line);
  order.set_attempt(attempt.task.next_attempt());
  order.set_command(attempt.task.command);
  order.set_shell(attempt.task.shell);
  for (const auto& [host, slots] : attempt.parts) {
    if (slots.empty()) continue;
    proto::FarmOrder::Part& part = *order.add_parts();
    part.set_host(number(host));
    *part.mutable_endpoint() = endpoints_[host];
    store_ranges(slots, *part.mutable_slots());
  }
}

void FarmTree::kill_attempt(const Attempt& attempt) {
  order_for(attempt.first_host()).add_kills(number(attempt.id));
}

proto::FarmOrder& FarmTree::order_for(HostId host) {
  if (!next_send_.pending()) next_send_.soon([this] { send_orders(); });
  return orders_[host];
}

void FarmTree::send_orders() {
  for (const auto& [host, order] : std::exchange(orders_, {}))
    node_.send_message(host, serialize(order));
}

void FarmTree::forward_signal(int signal) {
  proto::AgentCommand command;
  command.set_forward_signal(signal);
  node_.broadcast(command);
}

void FarmTree::interrupt_tasks() {
  is_interrupted_ = true;
  end_with(SIGTERM);
}

void FarmTree::end_with(int signal) {
  proto::AgentCommand command;
  command.set_end_with_signal(signal);
  node_.broadcast(command);
}

void FarmTree::shut_down(Callback done) {
  constexpr std::chrono::seconds clean_timeout{5};
  done_ = std::move(done);
  end_with(SIGKILL);
  const bool is_clean = node_.hosts_before(SubtreeState::clean).empty();
  clean_timer_.after_running(is_clean ? Duration() : clean_timeout, [this] { disconnect(); });
}

void FarmTree::disconnect() {
  if (const HostSet silent = node_.hosts_before(SubtreeState::clean); !silent.empty())
    events_.print(fold(silent) +
                  " did not confirm that the tasks' processes are gone; check there");
  children_.disconnect_all(std::exchange(done_, nullptr));
}

std::string FarmTree::fold(const HostSet& hosts) const {
  return overlay::fold_hosts(hosts, host_names_);
}

}  // namespace ramify::farm
