#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/duration.h"
#include "base/step_result.h"
#include "launcher/overlay/reductions.h"

namespace ramify::step {

StepResult interruption_by(int signal);

// The states of a step, from its start to its end. The first failure decides the result, and every
// wait that follows from it has a deadline. It does no I/O and reads no clock.
class StepStateMachine {
 public:
  struct Limits {
    std::optional<Duration> timeout;
    Duration grace;
    Duration extra_diagnosis_time{};  // Added if stacks are gathered at a timeout.
  };

  struct Actions {
    std::function<void(int signal)> signal_ranks;
    // Finds out what the step waits for, and then calls explain_timeout().
    std::function<void()> diagnose_timeout;
    std::function<void(const StepResult&)> report_result;
    std::function<void(std::string message)> print;
    std::function<void(int status)> finish;
    std::function<std::string(overlay::SubtreeState)> hosts_before;
    std::function<bool()> reader_is_behind;
  };

  StepStateMachine(Limits limits, TimePoint now, Actions actions);

  void fail(StepResult result, TimePoint now);
  // Takes the full explanation of a lost host. It replaces the result's text if that loss ended the
  // step, and is printed by itself otherwise.
  void explain_loss(const StepResult& loss);
  void explain_timeout(std::string_view awaited, TimePoint now);
  // Records a non-fatal error: the step continues, but exits with 125 instead of 0.
  void mark_failed() { marked_failed_ = true; }
  void interrupt(int signal, TimePoint now);
  // In a tree that heals, the hosts below a silent one may need this long to confirm their end.
  // Each loss starts that time anew.
  void allow_for_healing(Duration time) { healing_time_ = time; }
  void on_host_lost(TimePoint now);

  void on_ranks_ended(TimePoint now);
  void on_hosts_clean();
  // All that the ranks wrote to standard error has been passed on.
  void on_errors_ended();
  // All output, our own included, has been written.
  void on_output_written(TimePoint now);

  bool is_ending() const { return state_ != State::running; }
  // When tick() is next due.
  std::optional<TimePoint> deadline() const;
  void tick(TimePoint now);

 private:
  enum class State { running, diagnosing, terminating, killing, draining, cleaning, done };

  void on_timeout(TimePoint now);
  StepResult timeout_result(std::string_view awaited) const;
  void set_result(StepResult result, TimePoint now);
  void terminate(int signal, TimePoint now);
  void kill(TimePoint now);
  void await_kill(TimePoint now);
  void drain(TimePoint now);
  void report_result();
  void abandon_output();
  void finish();

  Limits limits_;
  Actions actions_;
  State state_ = State::running;
  std::optional<TimePoint> timeout_at_;
  std::optional<TimePoint> state_deadline_;
  Duration healing_time_{};
  std::optional<StepResult> result_;
  bool result_reported_ = false;
  std::size_t other_losses_ = 0;
  bool marked_failed_ = false;
  bool discard_slow_output_ = false;  // The step is to end even if output is lost.
  bool errors_ended_ = false;
  bool clean_ = false;
  bool unconfirmed_ = false;  // The result already says that some hosts fell silent.
};

}  // namespace ramify::step
