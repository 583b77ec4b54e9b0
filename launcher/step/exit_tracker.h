#pragma once

#include <functional>
#include <optional>

#include "launcher/spec/step_spec.h"

namespace ramify::step {

// Follows the exits that need not end a step, as its Tolerance says. It does no I/O and reads no
// clock.
class ExitTracker {
 public:
  struct Actions {
    std::function<void(StepResult)> fail;
    std::function<void(std::string)> print;
  };

  ExitTracker(spec::ExitPolicy policy, Actions actions)
      : policy_(policy), actions_(std::move(actions)) {}

  void on_exit(StepResult exit, std::uint32_t severity, TimePoint now);
  // No rank can run on: they have all ended, or wait for one that has.
  void finish();
  // The ranks are being ended, so their exits are no news.
  void stop();

  // The step's status, if its verdict is one that was given here.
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
