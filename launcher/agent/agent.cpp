#include "launcher/agent/agent.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/text.h"
#include "launcher/agent/keeper.h"
#include "launcher/agent/ranks.h"
#include "launcher/site/surroundings.h"
#include "launcher/step/children.h"
#include "launcher/step/node_variables.h"
#include "launcher/step/verdict.h"
#include "tree/acceptor.h"
#include "tree/shape.h"

namespace ramify {
namespace {

constexpr std::array ending_signals{SIGTERM, SIGINT, SIGHUP, SIGQUIT};

// A resource manager has chosen this node's CPUs and GPUs, whatever the launcher's own are.
void fit_to_this_node(wire::Plan& plan, HostId host) {
  if (plan.has_lease() || plan.tree().virtual_hosts() ||
      load_bounds<HostId>(plan.tree().launcher_hosts()).contains(host))
    return;
  const std::vector<std::string> environment(plan.environment().begin(), plan.environment().end());
  if (!starts_tasks(plan.tree()) && !site::manager_of(environment)) return;
  plan.mutable_heritage()->clear_cpus();
  use_own_node_variables(*plan.mutable_environment());
}

class Agent {
 public:
  Agent(tree::Duplex starter_pipe, const tree::Invitation& invitation, Premises& premises,
        Amendment amend);
  void run() { loop_.run(); }

 private:
  Branch::Actions branch_actions();
  void linked(std::unique_ptr<tree::Link> link);
  void obey(const wire::Order& order);
  void follow(const wire::Plan& plan);
  void signalled(int signal);
  void leave(int status);

  tree::Invitation invitation_;
  Premises& premises_;
  Amendment amend_;
  pid_t keeper_ = getppid();
  EventLoop loop_;
  Signals signals_;
  Branch branch_;
  tree::Acceptor acceptor_;
  std::unique_ptr<tree::Link> parent_;

  std::optional<Children> children_;
  std::optional<Ranks> ranks_;
  bool suspended_ = false;
  bool leaving_ = false;
};

Agent::Agent(tree::Duplex starter_pipe, const tree::Invitation& invitation, Premises& premises,
             Amendment amend)
    : invitation_(invitation),
      premises_(premises),
      amend_(std::move(amend)),
      signals_(loop_, ending_signals, [this](int signal) { signalled(signal); }),
      branch_(tree::root_of(invitation.subtree), tree::below_root(invitation.subtree),
              branch_actions()),
      acceptor_(loop_, std::move(starter_pipe), invitation,
                {.linked = [this](auto link) { linked(std::move(link)); },
                 .abandoned = [this] { leave(0); }}) {}

Branch::Actions Agent::branch_actions() {
  return {
      .obey = [this](const wire::Order& order) { obey(order); },
      .start_child = [this](tree::Neighbour id, Range subtree) { children_->start(id, subtree); },
      .cancel_child = [this](tree::Neighbour id) { children_->cancel(id); },
      .set_deadline = [this](auto summons, auto time) { children_->set_deadline(summons, time); },
      .take_findings = [this](std::string_view page) { ranks_->take_findings(page); },
      .take_letter = [this](HostId from,
                            const std::string& text) { ranks_->take_letter(from, text); },
      .take_input = [this](const tree::Parcel& block) { ranks_->take_input(block); },
  };
}

void Agent::linked(std::unique_ptr<tree::Link> link) {
  parent_ = std::move(link);
  parent_->attach(branch_.mux(tree::Neighbour::parent),
                  {.deliver =
                       [this](tree::Delivery message) {
                         return branch_.receive(tree::Neighbour::parent, std::move(message));
                       },
                   .frames_taken = [this] { branch_.frames_taken(); },
                   .lost = [this](const Error&) { leave(0); }});
}

void Agent::obey(const wire::Order& order) {
  if (order.has_plan()) {
    follow(order.plan());
  } else {
    if (order.has_forward_signal() && order.forward_signal() == SIGSTOP) suspended_ = true;
    if (order.has_forward_signal() && order.forward_signal() == SIGCONT) suspended_ = false;
    if (order.end_with_signal() == SIGKILL) announce_killing(keeper_);
    ranks_->obey(order);
  }
}

void Agent::follow(const wire::Plan& plan) {
  const HostId host = tree::root_of(invitation_.subtree);
  suspended_ = plan.holds_ranks();
  children_.emplace(loop_, signals_, branch_, invitation_.secret, plan);
  wire::Plan own_plan = plan;
  fit_to_this_node(own_plan, host);
  if (amend_) amend_(own_plan, premises_);
  ranks_.emplace(
      loop_, signals_, branch_,
      Ranks::Site{.host = host,

                  .premises = premises_,
                  .children = std::min(plan.tree().fanout(), invitation_.subtree.size() - 1),
                  .starters = [this] { return children_->starter_pids(); }},
      std::move(own_plan));

  // A parent that is only stopped must not cost the step. Over a network its kernel still speaks
  // for it, and on the same machine its death would close the link.
  const bool is_near = plan.tree().virtual_hosts() ||
                       load_bounds<HostId>(plan.tree().launcher_hosts()).contains(host);
  parent_->keep_watch(
      {Duration(plan.tree().link_timeout_ms()), [this, is_near](std::optional<bool> answers) {
         return !answers.value_or(is_near || suspended_);
       }});
}

// A batch system signals every process of a job at once, and the ranks are still due their grace.
void Agent::signalled(int signal) {
  reassure(keeper_);
  if (leaving_) return;
  if (getppid() != keeper_) {
    leave(complain({"the agent lost its keeper"}));
  } else if (!ranks_) {
    leave(complain({"the agent got " + signal_name(signal)}));
  } else {
    wire::Failure failure;
    failure.set_host(invitation_.subtree.first);
    failure.set_agent_signal(signal);
    branch_.report(std::move(failure));
    ranks_->expect_end();
  }
}

// The keeper deals with whatever is left of the ranks, and with the premises.
void Agent::leave(int status) {
  if (std::exchange(leaving_, true)) return;
  if (parent_) parent_->close();
  announce_killing(keeper_);
  if (ranks_) ranks_->end(SIGKILL);

  const auto exit = [this, status] {
    if (getppid() != keeper_) clean_up(premises_);
    _exit(status);  // libpmix's threads are still running.
  };
  children_ ? children_->dismiss_all(exit) : exit();
}

}  // namespace

void run_agent(tree::Duplex starter_pipe, const tree::Invitation& invitation, Premises& premises,
               Amendment amend) {
  prctl(PR_SET_NAME, "ramify-agent");
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  raise_descriptor_limit();
  std::optional<Agent> agent;
  try {
    agent.emplace(std::move(starter_pipe), invitation, premises, std::move(amend)).run();
  } catch (const std::exception& error) {
    complain({error.what()});
  }
  _exit(status::own_failure);
}

}  // namespace ramify
