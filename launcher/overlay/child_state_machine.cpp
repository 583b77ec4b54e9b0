#include "launcher/overlay/child_state_machine.h"

#include <sys/wait.h>

#include <csignal>
#include <utility>

#include "base/os/spawn.h"
#include "base/step_result.h"

namespace ramify::overlay {

using tree::net::Farewell;

void ChildStateMachine::start() {
  if (const Status launched = shell_.launch(method_); !launched) {
    shell_.set_timer({}, [this, launched] { give_up(launched.error()); });
  } else {
    await_link();
  }
}

void ChildStateMachine::on_transfer_progress() {
  if (state_ == State::starting && method_.brings) await_link();
}

void ChildStateMachine::await_link() {
  if (start_timeout_ <= Duration::zero()) return;
  shell_.set_timer(start_timeout_, [this] {
    give_up({fmt::format("{} gave no answer in {}", method_.name, format_duration(start_timeout_)),
             ErrorCode::timed_out});
  });
}

void ChildStateMachine::disconnect(bool is_cancelled) {
  constexpr Duration usual_exit_time{100};
  const Callback terminate = [this] { shell_.signal_process(SIGTERM); };
  const bool ends_by_itself = !is_cancelled && state_ == State::linked;
  // It may be this agent that has been given up, and the child may have a new parent.
  const bool may_be_adopted = is_cancelled && was_linked_ && node_.heals() && !node_.is_root();
  if (!ends_by_itself && !may_be_adopted) terminate();
  state_ = State::closed;
  // A stuck agent would not see its link close, but its keeper acts on the signal.
  shell_.set_timer(usual_exit_time, ends_by_itself && method_.is_keeper ? terminate : nullptr);
  shell_.close(is_cancelled ? Farewell::given_up : Farewell::step_ended);
}

void ChildStateMachine::on_linked(bool by_pipe) {
  state_ = State::linked;
  was_linked_ = true;
  shell_.set_timer({}, nullptr);
  node_.on_child_linked(id_, by_pipe && !method_.command.empty());
}

void ChildStateMachine::on_link_failed(const std::optional<Error>& error) {
  error ? give_up(*error)
        : await_exit(method_.command.empty() ? method_.name + " hung up" : "its pipe closed");
}

void ChildStateMachine::on_link_lost(const Error& error) {
  node_.on_child_lost(id_, error.message, false);
  if (state_ != State::closed) await_exit(error.message);
}

// A child that is linked by TCP outlives its ssh, which an idle timeout may end at any time.
void ChildStateMachine::on_process_exit(int wait_status) {
  wait_status_ = wait_status;
  if (state_ == State::failing) give_up({cause_});
}

// The link or the pipe has closed. The process is about to exit, and is likely to say why.
void ChildStateMachine::await_exit(std::string cause) {
  constexpr Duration process_exit_timeout{500};
  state_ = State::failing;
  cause_ = std::move(cause);
  const bool is_running = !method_.command.empty() && !wait_status_;
  shell_.set_timer(is_running ? process_exit_timeout : Duration::zero(),
                   [this] { give_up({cause_}); });
}

void ChildStateMachine::give_up(const Error& cause) {
  std::string reason = cause.message;
  if (state_ == State::failing && wait_status_ && (!was_linked_ || *wait_status_ != 0))
    reason = fmt::format("{} {}", method_.name, os::describe_wait_status(*wait_status_));
  shell_.log((was_linked_ ? "was lost: " : "cannot be launched: ") + reason);
  std::string tail = tail_lines(shell_.stderr_tail());
  if (tail.empty()) tail = tail_lines(shell_.login_text());
  if (!tail.empty()) reason += ", saying " + tail;
  if (retry(reason)) return;

  const bool is_missing = method_.remote && wait_status_ == W_EXITCODE(status::not_found, 0);
  const ErrorCode code = is_missing ? ErrorCode::not_installed : cause.code;
  disconnect(true);
  if (was_linked_) {
    node_.on_child_lost(id_, std::move(reason), true);
  } else if (auto why = method_.failure_to_bring(wait_status_.value_or(0), shell_.stderr_tail())) {
    node_.on_child_not_started(id_, {std::move(*why), ErrorCode::not_installed}, "");
  } else {
    node_.on_child_not_started(id_, {method_.with_tool_failure(reason), code},
                               method_.advice_for(shell_.stderr_tail()));
  }
}

// A remote shell that has exited is started again: after a pause if its server was busy, and at
// once if it has a fallback or must bring Ramify.
bool ChildStateMachine::retry(const std::string& reason) {
  if (was_linked_ || !wait_status_ || !method_.remote) return false;
  auto delay = method_.remote->retry_delay(shell_.stderr_tail(), ++failures_);
  auto next = method_.fallback(method_.explain(reason, shell_.stderr_tail()));
  if (!next) next = method_.bringing(*wait_status_, shell_.stderr_tail());
  if (next) {
    method_ = std::move(*next);
    delay = Duration::zero();
  }
  if (!delay) return false;
  state_ = State::starting;
  wait_status_.reset();
  shell_.close(Farewell::given_up);
  shell_.set_timer(*delay, [this] { start(); });
  return true;
}

}  // namespace ramify::overlay
