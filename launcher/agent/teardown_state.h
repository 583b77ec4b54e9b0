#pragma once

#include <csignal>
#include <utility>

namespace ramify::agent {

// Decides when a host's part of a step has ended, and what is done to the processes that are left.
// It does no I/O: ProcessTracker is its shell.
class TeardownState {
 public:
  enum class Action { none, wait, terminate_those_ignoring_signal, kill };
  struct Decision {
    bool reports_ranks_ended = false;  // It is true only once.
    Action action = Action::none;      // Unless it is `none`, the shell polls again soon.
  };

  void on_all_started() { all_started_ = true; }
  void expect_end() { end_is_expected_ = true; }
  void on_end(int signal) {
    end_is_expected_ = all_started_ = true;
    action_ = signal == SIGKILL   ? Action::kill
              : signal == SIGTERM ? Action::wait
                                  : Action::terminate_those_ignoring_signal;
  }

  bool is_killing() const { return action_ == Action::kill; }
  bool needs_poll(bool ranks_run) const {
    return !is_clean_ && all_started_ && (!ranks_run || is_killing());
  }
  // `is_clean` says that no process is left, or that those which are have been given up on.
  // Once the step is ending, the ranks count as ended only when all that they started has ended. So
  // a shell that dies of SIGTERM does not cut short the grace period of the program that it wraps.
  Decision on_poll(bool is_clean) {
    is_clean_ = is_clean;
    const bool ranks_ended = (is_clean || !end_is_expected_) && !std::exchange(ranks_ended_, true);
    const Action action = is_clean ? Action::none : action_;
    if (action == Action::terminate_those_ignoring_signal) action_ = Action::wait;
    return {ranks_ended, action};
  }

 private:
  bool all_started_ = false;
  bool end_is_expected_ = false;
  bool ranks_ended_ = false;
  bool is_clean_ = false;
  Action action_ = Action::none;
};

}  // namespace ramify::agent
