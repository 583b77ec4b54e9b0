#include "launcher/step/state_machine.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/text.h"

namespace ramify::step {
namespace {

constexpr std::chrono::seconds diagnosis_timeout{2};
constexpr std::chrono::seconds kill_timeout{5};
constexpr std::chrono::seconds drain_timeout{2};
constexpr std::size_t max_losses_named = 10;

}  // namespace

StepResult interruption_by(int signal) {
  return {.status = status::killed_by(signal),
          .message = "the step was ended by " + signal_name(signal),
          .reason = EndReason::interrupted,
          .signal = signal};
}

StepStateMachine::StepStateMachine(Limits limits, TimePoint now, Actions actions)
    : limits_(limits), actions_(std::move(actions)) {
  if (limits.timeout) timeout_at_ = now + *limits.timeout;
}

void StepStateMachine::fail(StepResult result, TimePoint now) {
  set_result(std::move(result), now);
  terminate(SIGTERM, now);
}

void StepStateMachine::explain_loss(const StepResult& loss) {
  if (result_ && result_->reason == loss.reason && result_->host == loss.host) {
    result_->detail = loss.detail;
    result_->message = loss.message;
    return;
  }
  mark_failed();
  if (++other_losses_ <= max_losses_named) actions_.print(loss.message);
}

void StepStateMachine::explain_timeout(std::string_view awaited, TimePoint now) {
  if (state_ != State::diagnosing) return;
  result_->message = timeout_result(awaited).message;
  terminate(SIGTERM, now);
}

void StepStateMachine::interrupt(int signal, TimePoint now) {
  const State before = state_;
  discard_slow_output_ = true;
  set_result(interruption_by(signal), now);
  terminate(signal, now);
  // Only Ctrl-C can skip the grace, since one SIGTERM often comes twice: to us and to our group.
  if (before == State::terminating && signal == SIGINT) kill(now);
  if (before == State::draining && signal == SIGINT) abandon_output();
  if (before == State::draining && !state_deadline_) state_deadline_ = now + drain_timeout;
}

void StepStateMachine::on_host_lost(TimePoint now) {
  if (state_ == State::killing || state_ == State::cleaning) await_kill(now);
}

void StepStateMachine::await_kill(TimePoint now) {
  state_deadline_ = now + healing_time_ + kill_timeout;
}

void StepStateMachine::on_ranks_ended(TimePoint now) {
  if (state_ < State::draining) drain(now);
}

void StepStateMachine::on_hosts_clean() {
  clean_ = true;
  if (state_ == State::cleaning) finish();
}

void StepStateMachine::on_errors_ended() {
  errors_ended_ = true;
  if (state_ == State::draining) report_result();
}

// Processes that the ranks left behind are killed only now, since ranks on other hosts may have
// been using them.
void StepStateMachine::on_output_written(TimePoint now) {
  if (state_ != State::draining) return;
  if (clean_) {
    finish();
    return;
  }
  state_ = State::cleaning;
  await_kill(now);
  timeout_at_.reset();
  actions_.signal_ranks(SIGKILL);
}

std::optional<TimePoint> StepStateMachine::deadline() const {
  if (state_ == State::done) return std::nullopt;
  if (timeout_at_ && state_deadline_) return std::min(timeout_at_, state_deadline_);
  return timeout_at_ ? timeout_at_ : state_deadline_;
}

void StepStateMachine::tick(TimePoint now) {
  if (timeout_at_ && now >= *timeout_at_) on_timeout(now);
  if (!state_deadline_ || now < *state_deadline_) return;

  switch (state_) {
    case State::diagnosing: terminate(SIGTERM, now); break;
    case State::terminating: kill(now); break;
    case State::killing:
      result_->message += fmt::format(". {} did not confirm that its ranks are gone; check there",
                                      actions_.hosts_before(overlay::SubtreeState::ranks_ended));
      discard_slow_output_ = clean_ = unconfirmed_ = true;
      drain(now);
      break;
    case State::draining: abandon_output(); break;
    case State::cleaning:
      actions_.print(
          fmt::format("{} did not confirm that the step's processes are gone; check there",
                      actions_.hosts_before(overlay::SubtreeState::clean)));
      mark_failed();
      finish();
      break;
    case State::running:
    case State::done: break;
  }
}

// The ranks are asked where they are before they are signalled, which would change the answer.
void StepStateMachine::on_timeout(TimePoint now) {
  timeout_at_.reset();
  discard_slow_output_ = true;
  if (state_ == State::draining) {
    set_result(timeout_result("its output was still unread"), now);
    state_deadline_ = now;
  } else if (state_ == State::running) {
    set_result(timeout_result("ranks still ran on " +
                              actions_.hosts_before(overlay::SubtreeState::ranks_ended)),
               now);
    state_ = State::diagnosing;
    state_deadline_ = now + diagnosis_timeout + limits_.extra_diagnosis_time;
    actions_.diagnose_timeout();
  }
}

StepResult StepStateMachine::timeout_result(std::string_view awaited) const {
  return {
      status::timed_out,
      fmt::format("the step timed out after {}; {}", format_duration(*limits_.timeout), awaited),
      EndReason::timed_out};
}

void StepStateMachine::set_result(StepResult result, TimePoint now) {
  result.time = now;
  if (!result_) result_ = std::move(result);
  if (state_ == State::draining && errors_ended_) report_result();
}

void StepStateMachine::terminate(int signal, TimePoint now) {
  if (state_ >= State::terminating) return;
  state_ = State::terminating;
  state_deadline_ = now + limits_.grace;
  actions_.signal_ranks(signal);
}

void StepStateMachine::kill(TimePoint now) {
  state_ = State::killing;
  await_kill(now);
  actions_.signal_ranks(SIGKILL);
}

// Unless the user is waiting for the end, a slow reader may take as long as it likes.
void StepStateMachine::drain(TimePoint now) {
  state_ = State::draining;
  state_deadline_ = discard_slow_output_ ? std::optional(now + drain_timeout) : std::nullopt;
  if (errors_ended_) report_result();
}

// The result is printed after the ranks' standard error, at the end, where the user looks first.
void StepStateMachine::report_result() {
  if (result_ && !std::exchange(result_reported_, true)) actions_.report_result(*result_);
}

void StepStateMachine::abandon_output() {
  const bool is_unread = actions_.reader_is_behind();  // Our own messages would change this.
  report_result();
  if (is_unread) {
    actions_.print("some output was not read in time, and is lost");
  } else if (!unconfirmed_) {
    actions_.print("some output did not arrive from its host in time, and may be lost");
  }
  finish();
}

void StepStateMachine::finish() {
  if (other_losses_ > max_losses_named) {
    actions_.print(fmt::format("lost the agents on {} too",
                               count_of(other_losses_ - max_losses_named, "more host")));
  }
  report_result();
  state_ = State::done;
  const int status = result_ ? result_->status : 0;
  actions_.finish(status == 0 && marked_failed_ ? status::own_failure : status);
}

}  // namespace ramify::step
