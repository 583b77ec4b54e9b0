#include "launcher/agent/agent.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/os/debug_log.h"
#include "base/step_result.h"
#include "base/text.h"
#include "base/version.h"
#include "launcher/agent/keeper.h"
#include "launcher/agent/local_ranks.h"
#include "launcher/agent/parent_link.h"
#include "launcher/agent/standby.h"
#include "launcher/overlay/children.h"
#include "launcher/spec/brought_ramify.h"
#include "launcher/spec/plan.h"
#include "tree/shape.h"

namespace ramify::agent {
namespace {

constexpr std::array termination_signals{SIGTERM, SIGINT, SIGHUP, SIGQUIT};

// The parent shows the end of the agent's standard error when it reports the agent as lost.
int report_fatal(const std::string& message) {
  os::debug("{}", message);
  write_all(os::original_stderr(), format_message(message));
  return status::own_failure;
}

class Agent {
 public:
  Agent(tree::net::Duplex bootstrap_pipe, const tree::net::BootstrapRequest& bootstrap,
        StepSandbox& sandbox, ResourceResolver resolve);
  void run(std::function<bool()> may_last) {
    may_last_ = std::move(may_last);
    loop_.run();
  }

 private:
  overlay::OverlayNode::Actions overlay_actions();
  void on_command(const proto::AgentCommand& command);
  void on_plan(const proto::LaunchPlan& plan);
  void open_debug_log();
  void start_child(tree::Neighbour id, Range subtree);
  void on_signal(int signal);
  void leave_after_grace(int signal);
  void shut_down(int status, bool with_children);
  void tell_keeper(int signal) const {
    if (getppid() == keeper_) kill(keeper_, signal);
  }

  tree::net::BootstrapRequest bootstrap_;
  StepSandbox& sandbox_;
  ResourceResolver resolve_;
  std::function<bool()> may_last_;
  pid_t keeper_ = getppid();
  EventLoop loop_;
  os::Signals signals_;
  overlay::OverlayNode overlay_;
  ParentLink parent_;

  std::optional<overlay::Children> children_;
  std::optional<HostPlan> plan_;
  std::optional<Reporter> reporter_;
  std::unique_ptr<Workload> ranks_;
  Timer leave_timer_{loop_};
  bool suspended_ = false;
  bool is_ending_ = false;
  bool shutting_down_ = false;
};

Agent::Agent(tree::net::Duplex bootstrap_pipe, const tree::net::BootstrapRequest& bootstrap,
             StepSandbox& sandbox, ResourceResolver resolve)
    : bootstrap_(bootstrap),
      sandbox_(sandbox),
      resolve_(std::move(resolve)),
      signals_(loop_, termination_signals, [this](int signal) { on_signal(signal); }),
      overlay_(tree::root_of(bootstrap.subtree), tree::below_root(bootstrap.subtree),
               overlay_actions(), bootstrap.heals),
      parent_(loop_, overlay_, std::move(bootstrap_pipe), bootstrap,
              std::bind_front(&Agent::shut_down, this, 0)) {}

overlay::OverlayNode::Actions Agent::overlay_actions() {
  return {
      .on_command = [this](const proto::AgentCommand& command) { on_command(command); },
      .start_child = [this](tree::Neighbour id, Range subtree) { start_child(id, subtree); },
      .cancel_child = [this](tree::Neighbour id) { children_->cancel(id); },
      .set_deadline = [this](auto command, auto time) { children_->set_deadline(command, time); },
      .on_query_result = [this](std::string_view result) { ranks_->on_query_result(result); },
      .on_message = [this](HostId from, const auto& text) { ranks_->on_message(from, text); },
      .on_input = [this](const tree::net::CreditedMessage& block) { ranks_->on_input(block); },
      .on_copy_block = [this](const auto& block) { ranks_->on_copy_block(block); },
  };
}

void Agent::on_command(const proto::AgentCommand& command) {
  if (command.has_plan()) on_plan(command.plan());
  if (command.has_tree_complete()) os::debug("every agent of the step has joined the tree");
  if (const int signal = command.forward_signal()) {
    os::debug("the launcher forwards {} to the ranks", signal_name(signal));
    if (signal == SIGSTOP || signal == SIGCONT) suspended_ = signal == SIGSTOP;
  }
  if (const int signal = command.end_with_signal()) {
    os::debug("the launcher ends the step with {}", signal_name(signal));
    is_ending_ = true;
    if (signal == SIGKILL) tell_keeper(kill_started_signal);
  }
  ranks_->on_command(command);
}

void Agent::on_plan(const proto::LaunchPlan& plan) {
  const HostId host = tree::root_of(bootstrap_.subtree);
  suspended_ = plan.holds_ranks();
  if (plan.has_farm()) may_last_ = nullptr;  // A farm changes its agent, and is worth a new one.
  const bool is_local = is_on_launchers_machine(plan, host);
  const Status watched =
      parent_.watch(plan.tree(), [this, is_local] { return is_local || suspended_; });
  if (!watched) _exit(report_fatal(watched.error().message));
  children_.emplace(loop_, signals_, overlay_, bootstrap_.secret, plan)
      .set_depth(bootstrap_.depth + 1);
  std::optional<LocalResources> local;
  if (resolve_) local = resolve_(spec::host_in(plan, host).resources(), sandbox_.directory());
  reporter_.emplace(overlay_, plan_.emplace(spec::with_own_paths(plan), host, std::move(local)));
  if (!plan.options().debug_log().empty()) open_debug_log();
  const std::size_t children = std::min(plan.tree().fanout(), bootstrap_.subtree.size() - 1);
  const Workload::Context context{sandbox_, children, [this] { return children_->launch_pids(); }};
  if (plan.has_farm()) {
    ranks_ = make_farm_workload(loop_, signals_, *plan_, *reporter_, context);
  } else if (plan.stands_by()) {
    ranks_ = std::make_unique<Standby>(loop_, signals_, *plan_, overlay_, parent_.local_address());
  } else {
    ranks_ = std::make_unique<LocalRanks>(loop_, signals_, *plan_, *reporter_, context);
  }
}

// The warning leaves the host out of its text, so that hosts with one problem share one warning.
void Agent::open_debug_log() {
  const std::filesystem::path directory = plan_->launch.options().debug_log();
  const std::string step = fmt::format("{}.{}", plan_->job_id(), plan_->launch.credential().step());
  const auto warn = [this, directory](int error) {
    reporter_->warn(std::nullopt, fmt::format("cannot write the debug log in {}: {}",
                                              quote(directory.native()), errno_text(error)));
  };
  os::open_debug_log(directory / fmt::format("ramify-{}-{}.log", step, plan_->host_name()),
                     [this, warn](int error) { loop_.post(std::bind_front(warn, error)); });
  os::debug("received the plan: Ramify {}, step {}, host {}, ranks {} of {}", version(), step,
            plan_->host_name(), plan_->ranks_in_step().to_string(), plan_->world.size());
}

void Agent::start_child(tree::Neighbour id, Range subtree) {
  const HostId host = plan_->world.in_world(tree::root_of(subtree));
  os::debug("launching the agent on {}, for a subtree of {}", plan_->world.host_names[number(host)],
            count_of(subtree.size(), "host"));
  children_->start(id, subtree);
}

// A batch system signals every process of a job at once, and the ranks are still due their grace.
void Agent::on_signal(int signal) {
  os::debug("received {}", signal_name(signal));
  tell_keeper(ack_signal);
  if (shutting_down_) return;
  if (getppid() != keeper_) {
    shut_down(report_fatal("the agent lost its keeper"), !bootstrap_.heals);
  } else if (!ranks_ || parent_.awaits_adoption() || plan_->launch.stands_by()) {
    shut_down(report_fatal("the agent got " + signal_name(signal)), !bootstrap_.heals);
  } else {
    proto::Failure failure;
    failure.set_host(bootstrap_.subtree.first);
    failure.set_agent_signal(signal);
    overlay_.report(std::move(failure));
    plan_->options().survives() ? leave_after_grace(signal) : ranks_->expect_end();
  }
}

// The step goes on without this host, unless the launcher has been signalled too and ends it.
void Agent::leave_after_grace(int signal) {
  if (is_ending_ || leave_timer_.pending()) return;
  proto::AgentCommand command;
  command.set_forward_signal(SIGTERM);
  ranks_->on_command(command);
  leave_timer_.after(default_grace, [this, signal] {
    if (!is_ending_) shut_down(report_fatal("the agent got " + signal_name(signal)), false);
  });
}

// The keeper kills whatever is left of the ranks, and removes the step's cgroup and directory.
void Agent::shut_down(int status, bool with_children) {
  if (std::exchange(shutting_down_, true)) return;
  parent_.close();
  tell_keeper(kill_started_signal);
  if (ranks_) ranks_->end(SIGKILL);

  const auto exit = [this, status, with_children] {
    if (status == 0 && with_children && getppid() == keeper_ && may_last_ && may_last_())
      return loop_.stop();
    os::debug("exiting with status {}", status);
    if (getppid() != keeper_) clean_up(sandbox_, {.spares_keepers = bootstrap_.heals});
    _exit(status);  // libpmix's threads are still running.
  };
  children_&& with_children ? children_->disconnect_all(exit) : exit();
}

}  // namespace

void run_agent(tree::net::Duplex bootstrap_pipe, const tree::net::BootstrapRequest& bootstrap,
               StepSandbox& sandbox, ResourceResolver resolve) {
  serve_step(std::move(bootstrap_pipe), bootstrap, sandbox, std::move(resolve), nullptr);
  _exit(status::own_failure);
}

void serve_step(tree::net::Duplex bootstrap_pipe, const tree::net::BootstrapRequest& bootstrap,
                StepSandbox& sandbox, ResourceResolver resolve, std::function<bool()> may_last) {
  prctl(PR_SET_NAME, "ramify-agent");
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  if (bootstrap.heals && hand_over(bootstrap_pipe, bootstrap)) _exit(0);
  if (bootstrap.only_adopts) _exit(report_fatal("its agent has ended"));
  os::raise_descriptor_limit();
  std::optional<Agent> agent;
  try {
    agent.emplace(std::move(bootstrap_pipe), bootstrap, sandbox, std::move(resolve))
        .run(std::move(may_last));
  } catch (const std::exception& error) {
    _exit(report_fatal(error.what()));
  }
}

}  // namespace ramify::agent
