#pragma once

#include <functional>
#include <optional>

#include "launcher/spec/job_spec.h"

namespace ramify::step {

// Applies a step's ExitPolicy (srun's --kill-on-bad-exit and --wait) to the exits of ranks that are
// outside MPI. It does no I/O and reads no clock.
class ExitTracker {
 public:
  struct Actions {
    std::function<void(StepResult)> fail;
    std::function<void(std::string)> print;
  };

  ExitTracker(spec::ExitPolicy policy, Actions actions)
      : policy_(policy), actions_(std::move(actions)) {}

  void on_exit(StepResult exit, std::uint32_t severity, TimePoint now);
  // No rank can make progress: each has ended, or waits for one that has.
  void finish();
  // The launcher is ending the ranks, so later exits are not reported.
  void stop();

  // If `result` is the exit that this tracker failed the step for, this gives the worst status so
  // far. Otherwise it gives the result's own.
  int status_for(const StepResult& result) const;

  std::optional<TimePoint> deadline() const;
  void tick(TimePoint now);

 private:
  void fail(StepResult result);

  spec::ExitPolicy policy_;
  Actions actions_;
  StepResult worst_;
  std::uint32_t severity_ = 0;
  std::optional<TimePoint> notice_at_;
  std::optional<TimePoint> end_at_;
  bool stopped_ = false;
  std::optional<Rank> blamed_rank_;
  EndReason blamed_for_ = EndReason::other;
};

}  // namespace ramify::step
