#include "launcher/step/standby_tree.h"

#include <csignal>
#include <set>
#include <utility>

#include "launcher/spec/failure.h"
#include "launcher/spec/transport_options.h"

namespace ramify::step {
namespace {

using overlay::SubtreeState;

// An agent that has opened a fabric or a debug log could not fork others.
proto::LaunchPlan standby_plan(const spec::JobSpec& step, spec::Allocation allocation,
                               const spec::InvocationContext& caller) {
  spec::JobSpec job_spec;
  job_spec.tasks.programs = {{.command = {"standby"}}};
  job_spec.tasks.environment.emplace();
  job_spec.tasks.options.set_debug_log("");
  job_spec.policy = step.policy;
  job_spec.policy.transport = spec::Transport::tcp;
  for (spec::Node& node : allocation.nodes) node.slots = 1;
  allocation.standby_secret = tree::net::to_bytes(tree::net::random_secret());
  const spec::Placement placement = spec::place_ranks(job_spec, allocation).value();
  proto::LaunchPlan plan = spec::make_plan(job_spec, allocation,
                                           spec::make_world(allocation, placement, caller), caller);
  plan.set_stands_by(true);
  return plan;
}

}  // namespace

// A resource manager's tool needs no login, and the manager must start each agent to account for
// it.
std::vector<spec::Node> StandbyTree::hosts_for(const spec::JobSpec& job_spec,
                                               const spec::Allocation& allocation,
                                               const spec::Placement& placement,
                                               const spec::InvocationContext& caller) {
  const std::vector<std::string>& shell = allocation.remote_shell.command;
  if (job_spec.policy.restart.restarts == 0 || allocation.credential || allocation.is_virtual ||
      shell.empty() || spec::starts_tasks(spec::kind_of_shell(shell.front())))
    return {};
  const auto options = spec::transport_options_of(job_spec, caller.environment);
  if (!options || options->transport == spec::Transport::pipe) return {};

  const std::set<std::string_view> used(placement.hosts.begin(), placement.hosts.end());
  std::vector<spec::Node> hosts = allocation.nodes;
  std::erase_if(hosts, [&](const spec::Node& node) { return !used.contains(node.name); });
  hosts.insert(hosts.end(), allocation.spares.begin(), allocation.spares.end());
  std::erase_if(hosts, [](const spec::Node& node) { return node.is_this_machine; });
  return hosts;
}

StandbyTree::StandbyTree(EventLoop& loop, os::Signals& signals, const spec::JobSpec& job_spec,
                         spec::Allocation allocation, const spec::InvocationContext& caller,
                         Events events)
    : host_names_(spec::names_of(allocation.nodes)),
      option_names_(job_spec.io.option_names),
      plan_(standby_plan(job_spec, std::move(allocation), caller)),
      events_(std::move(events)),
      node_(std::nullopt, {0, static_cast<std::uint32_t>(host_names_.size())}, node_actions(),
            /*heals=*/true),
      children_(loop, signals, node_, tree::net::random_secret(), plan_),
      timer_(loop) {
  proto::AgentCommand command;
  *command.mutable_plan() = plan_;
  node_.broadcast(command);
}

overlay::OverlayNode::Actions StandbyTree::node_actions() {
  overlay::OverlayNode::Actions actions =
      overlay::actions_for([this]() -> auto& { return children_; });
  actions.on_report = [this](const proto::AgentReport& report) {
    if (report.has_standby()) endpoints_[report.standby().node()] = report.standby();
  };
  actions.on_state = std::bind_front(&StandbyTree::on_state, this);
  actions.on_host_lost = [this](const proto::Failure& loss) {
    const std::string& host = host_names_.at(loss.host());
    if (!is_ending_)
      events_.on_host_lost(host, spec::describe_failure(loss, host, "", option_names_));
  };
  return actions;
}

void StandbyTree::on_state(SubtreeState state) {
  if (state == SubtreeState::linked && !is_ending_) timer_.soon(events_.on_ready);
  if (state == SubtreeState::clean && done_) timer_.soon([this] { disconnect(); });
}

void StandbyTree::shut_down(Callback done) {
  constexpr std::chrono::seconds clean_timeout{5};
  is_ending_ = true;
  proto::AgentCommand command;
  command.set_end_with_signal(SIGKILL);
  node_.broadcast(command);
  done_ = std::move(done);
  const bool is_clean = node_.hosts_before(SubtreeState::clean).empty();
  timer_.after_running(is_clean ? Duration() : clean_timeout, [this] { disconnect(); });
}

void StandbyTree::disconnect() { children_.disconnect_all(std::exchange(done_, nullptr)); }

}  // namespace ramify::step
