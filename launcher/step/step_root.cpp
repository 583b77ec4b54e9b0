#include "launcher/step/step_root.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "launcher/overlay/adoption.h"
#include "launcher/overlay/reductions.h"
#include "launcher/spec/failure.h"

namespace ramify::step {

using overlay::SubtreeState;

StepRoot::StepRoot(Shell& shell, const Worlds& worlds, const Options& options,
                   overlay::OverlayNode::Actions actions, TimePoint now)
    : shell_(shell),
      worlds_(worlds),
      option_names_(options.option_names),
      forwarded_signals_(options.forwarded_signals),
      survives_(options.survives),
      exit_policy_(options.exit_policy),
      node_(std::nullopt, worlds.first().hosts_in_step(), node_actions(std::move(actions)),
            options.heals),
      state_machine_(options.limits, options.step_start.value_or(now), state_machine_actions()),
      hang_detector_(worlds.host_names(), now,
                     {.broadcast = std::bind_front(&StepRoot::broadcast, this),
                      .print = std::bind_front(&StepRoot::print_slow_fence, this),
                      .show_progress = options.show_progress}),
      exits_(options.exit_policy, {.fail = std::bind_front(&StepRoot::fail, this),
                                   .print = std::bind_front(&StepRoot::print, this)}),
      deaths_(worlds, options.exit_policy.counts_deaths,
              {.announce = std::bind_front(&StepRoot::announce_deaths, this),
               .print = std::bind_front(&Shell::notice, &shell)}) {}

overlay::OverlayNode::Actions StepRoot::node_actions(overlay::OverlayNode::Actions actions) {
  actions.on_report = std::bind_front(&StepRoot::on_report, this);
  actions.on_state = std::bind_front(&StepRoot::on_state, this);
  actions.on_host_lost = std::bind_front(&StepRoot::on_host_lost, this);
  return actions;
}

StepStateMachine::Actions StepRoot::state_machine_actions() {
  const auto signal_ranks = [this](int signal) {
    hang_detector_.stop();
    exits_.stop();
    deaths_.stop();
    proto::AgentCommand command;
    command.set_end_with_signal(signal);
    broadcast(command);
  };
  const auto explain_timeout = [this] {
    hang_detector_.query_status([this](const proto::StatusReply& reply, TimePoint now) {
      state_machine_.explain_timeout(hang_detector_.explain(reply), now);
    });
  };
  const auto finish = [this](int status) {
    result_.status = status == result_.status ? exits_.status_for(result_) : status;
    shell_.finish();
  };
  const auto hosts_before = [this](SubtreeState state) {
    return overlay::fold_hosts(node_.hosts_before(state), worlds_.host_names());
  };
  return {
      .signal_ranks = signal_ranks,
      .diagnose_timeout = [this, explain_timeout] { shell_.print_stacks(explain_timeout); },
      .report_result = [this](const StepResult& cause) { shell_.report_result(result_ = cause); },
      .print = std::bind_front(&StepRoot::print, this),
      .finish = finish,
      .hosts_before = hosts_before,
      .reader_is_behind = [this] { return !shell_.output_state().is_idle; }};
}

void StepRoot::start(proto::LaunchPlan plan) {
  if (node_.heals()) state_machine_.allow_for_healing(overlay::orphan_timeout(plan.tree(), 2));
  proto::AgentCommand command;
  *command.mutable_plan() = std::move(plan);
  node_.broadcast(command);
  update();
}

void StepRoot::fail(StepResult result) {
  state_machine_.fail(std::move(result), shell_.now());
  update();
}

// A command can have results at once. It is deferred so that they do not re-enter its sender.
void StepRoot::broadcast(const proto::AgentCommand& command) {
  shell_.on_command(command);
  shell_.post([this, command] { node_.broadcast(command); });
}

void StepRoot::forward_signal(int signal) {
  proto::AgentCommand command;
  command.set_forward_signal(signal);
  broadcast(command);
}

void StepRoot::on_signal(int signal) {
  constexpr std::chrono::seconds suspend_timeout{2};
  if (signal == SIGTSTP) {
    // A stopped launcher sends nothing, so it first waits to hear that the signal has arrived.
    forward_signal(SIGSTOP);
    suspend_at_ = shell_.now() + suspend_timeout;
    hang_detector_.query_status([this](const proto::StatusReply&, TimePoint) { suspend(); });
  } else if (signal == SIGCONT) {
    on_sigcont();
  } else if (forwarded_signals_.contains(signal)) {
    forward_signal(signal);
  } else {
    state_machine_.interrupt(signal, shell_.now());
  }
  update();
}

void StepRoot::suspend() {
  if (!std::exchange(suspend_at_, std::nullopt)) return;
  shell_.suspend();
  expects_sigcont_ = true;
  forward_signal(SIGCONT);
}

// timeout(1) and shells follow SIGTERM with SIGCONT, which would cost bash its trap for the first.
void StepRoot::on_sigcont() {
  const bool was_forwarded = std::exchange(expects_sigcont_, false);
  const bool is_wanted = forwarded_signals_.contains(SIGCONT) && !state_machine_.is_ending();
  if (std::exchange(suspend_at_, std::nullopt) || (is_wanted && !was_forwarded))
    forward_signal(SIGCONT);
}

// The tree reaches `linked` at the start, and again after each spawn.
void StepRoot::on_state(SubtreeState state) {
  if (state == SubtreeState::linked) {
    proto::AgentCommand command;
    command.mutable_tree_complete()->set_master_port(master_port_);
    node_.broadcast(command);
    hang_detector_.on_tree_linked();
    if (!state_machine_.is_ending()) deaths_.on_tree_linked(shell_.now());
  }
  shell_.on_state(state);
  if (state == SubtreeState::ranks_ended) {
    hang_detector_.stop();
    deaths_.stop();
    state_machine_.on_ranks_ended(shell_.now());
    exits_.finish();
    if (const auto failure = deaths_.failure()) state_machine_.fail(*failure, shell_.now());
  }
  if (state == SubtreeState::clean) state_machine_.on_hosts_clean();
  if (shell_.output_state().errors_ended) state_machine_.on_errors_ended();
  update();
}

void StepRoot::on_report(const proto::AgentReport& report) {
  if (report.has_failure()) {
    on_failure(report.failure());
  } else if (report.has_master_port()) {
    master_port_ = report.master_port();
  } else if (report.has_loss_details()) {
    state_machine_.explain_loss(result_of(report.loss_details()));
  } else if (report.has_slow_fence()) {
    hang_detector_.on_slow_fence(report.slow_fence(), shell_.now());
  } else if (report.has_status_reply()) {
    hang_detector_.on_reply(report.status_reply(), shell_.now());
  } else {
    if (report.warning().fails_step()) state_machine_.mark_failed();
    shell_.log_report(report);
  }
  update();
}

void StepRoot::on_failure(const proto::Failure& failure) {
  if (failure.has_agent_signal()) signalled_hosts_.insert(HostId{failure.host()});
  // A higher code may only be a shell's report of the signal that has ended the step.
  if (const int code = WEXITSTATUS(failure.wait_status()); code <= status::killed_by(0))
    exit_codes_.insert(code);
  const bool exits_matter = !exit_policy_.others_run_on || exit_policy_.after_first_exit;
  if (failure.severity() > 0 && (!failure.is_survivable() || exits_matter))
    exits_.on_exit(result_of(failure), failure.severity(), shell_.now());
  if (failure.is_survivable()) {
    if (!state_machine_.is_ending()) deaths_.on_death(result_of(failure), shell_.now());
  } else if (failure.severity() == 0 &&
             !(survives_ && (failure.has_lost() || failure.has_agent_signal()))) {
    // If a rank that left a fence waiting had failed, its own exit is the better explanation.
    if (failure.has_left_fence_waiting()) exits_.finish();
    state_machine_.fail(result_of(failure), shell_.now());
  }
}

void StepRoot::on_host_lost(const proto::Failure& loss) {
  const StepResult result = result_of(loss);
  const HostId host{loss.host()};
  shell_.on_host_lost(host);
  state_machine_.on_host_lost(shell_.now());
  if (survives_ && state_machine_.is_ending()) {
    shell_.notice(result.message, result.reason);
  } else if (survives_) {
    const bool had_ranks = node_.hosts_before(SubtreeState::ranks_ended).contains(host);
    deaths_.on_host_lost(result, had_ranks, shell_.now());
  } else {
    state_machine_.fail(result, shell_.now());
    state_machine_.explain_loss(result);
  }
  shell_.post([this] { update(); });
}

// A rank that is missing may itself be waiting for a dead one, within MPI.
void StepRoot::print_slow_fence(const std::string& message) {
  const RankSet& dead = deaths_.dead_ranks();
  print(dead.empty() ? message
                     : fmt::format("{}. The cause may be the death of {}", message,
                                   count_of(dead.size(), "rank")));
}

// Ranks should hear of the deaths before a fence ends without the dead.
void StepRoot::announce_deaths(const proto::AgentCommand& command) {
  node_.broadcast(command);
  node_.collective().excuse(std::bind_front(&DeathTracker::excused_from, &deaths_));
}

StepResult StepRoot::result_of(const proto::Failure& failure) const {
  return spec::describe_failure(failure, worlds_.host_names().at(failure.host()),
                                worlds_.describe(Rank{failure.rank()}), option_names_);
}

void StepRoot::update() {
  if (const OutputState output = shell_.output_state(); output.streams_ended && output.is_idle)
    state_machine_.on_output_written(shell_.now());
  TimePoint due = TimePoint::max();
  for (const auto& deadline : {state_machine_.deadline(), hang_detector_.deadline(),
                               exits_.deadline(), deaths_.deadline(), suspend_at_})
    due = std::min(due, deadline.value_or(due));
  if (std::exchange(tick_due_, due) != due) shell_.set_timer(due);
}

void StepRoot::tick() {
  tick_due_ = TimePoint::max();
  if (suspend_at_ && *suspend_at_ <= shell_.now()) suspend();
  state_machine_.tick(shell_.now());
  hang_detector_.tick(shell_.now());
  exits_.tick(shell_.now());
  deaths_.tick(shell_.now());
  update();
}

}  // namespace ramify::step
