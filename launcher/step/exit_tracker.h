#pragma once

#include <algorithm>
#include <csignal>
#include <functional>
#include <optional>

#include "launcher/spec/job_spec.h"

namespace ramify::step {

// Applies a step's ExitPolicy (srun's --kill-on-bad-exit and --wait) to the exits that need not
// end the step. It does no I/O and reads no clock.
class ExitTracker {
 public:
  struct Actions {
    std::function<void(StepResult)> fail;
    std::function<void(std::string)> print;
  };

  ExitTracker(spec::ExitPolicy policy, Actions actions)
      : policy_(policy), actions_(std::move(actions)) {}

  void on_exit(StepResult exit, std::uint32_t severity, TimePoint now) {
    if (severity <= severity_) return;
    if (severity_ == 0 && policy_.after_first_exit && !stopped_)
      end_at_ = now + *policy_.after_first_exit;
    if (worst_.status == 0 && exit.status != 0 && !stopped_) notice_at_ = now + notice_delay;
    worst_ = std::move(exit);
    severity_ = severity;
    if (!policy_.others_run_on && worst_.status != 0) fail(worst_);
  }

  // No rank can make progress: each has ended, or waits for one that has.
  void finish() {
    end_at_.reset();
    if (worst_.status != 0) fail(worst_);
  }

  // The launcher is ending the ranks, so later exits are not reported.
  void stop() {
    notice_at_.reset();
    end_at_.reset();
    stopped_ = true;
  }

  // If `result` is the exit that this tracker failed the step for, this gives the worst status so
  // far. Otherwise it gives the result's own.
  int status_for(const StepResult& result) const {
    const bool is_ours = result.rank && result.rank == blamed_rank_ && result.reason == blamed_for_;
    return is_ours ? worst_.status : result.status;
  }

  std::optional<TimePoint> deadline() const {
    if (notice_at_ && end_at_) return std::min(notice_at_, end_at_);
    return notice_at_ ? notice_at_ : end_at_;
  }

  void tick(TimePoint now) {
    if (notice_at_ && *notice_at_ <= now) {
      notice_at_.reset();
      actions_.print(worst_.message + ". The other ranks run on");
    }
    if (end_at_ && *end_at_ <= now) {
      fail({status::killed_by(SIGKILL),
            fmt::format("{}, and other ranks still ran {} after the first had ended",
                        worst_.message, format_duration(*policy_.after_first_exit)),
            EndReason::wait_expired});
    }
  }

 private:
  static constexpr std::chrono::seconds notice_delay{1};

  void fail(StepResult result) {
    if (stopped_) return;
    blamed_rank_ = result.rank;
    blamed_for_ = result.reason;
    stop();
    actions_.fail(std::move(result));
  }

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
