#include "launcher/step/exit_tracker.h"

namespace ramify::step {
namespace {

constexpr std::chrono::seconds notice_delay{1};

}  // namespace

void ExitTracker::on_exit(StepResult exit, std::uint32_t severity, TimePoint now) {
  if (severity <= severity_) return;
  if (severity_ == 0 && policy_.after_first_exit && !stopped_)
    end_at_ = now + *policy_.after_first_exit;
  if (worst_.status == 0 && exit.status != 0 && !stopped_) notice_at_ = now + notice_delay;
  worst_ = std::move(exit);
  severity_ = severity;
  if (!policy_.others_run_on && worst_.status != 0) fail(worst_);
}

void ExitTracker::finish() {
  end_at_.reset();
  if (worst_.status != 0) fail(worst_);
}

int ExitTracker::status_for(const StepResult& result) const {
  const bool is_ours = result.rank && result.rank == blamed_rank_ && result.reason == blamed_for_;
  return is_ours ? worst_.status : result.status;
}

std::optional<TimePoint> ExitTracker::deadline() const {
  if (notice_at_ && end_at_) return std::min(notice_at_, end_at_);
  return notice_at_ ? notice_at_ : end_at_;
}

void ExitTracker::tick(TimePoint now) {
  if (notice_at_ && *notice_at_ <= now) {
    notice_at_.reset();
    actions_.print(worst_.message + ". The other ranks run on");
  }
  if (end_at_ && *end_at_ <= now) {
    fail({status::killed_by(SIGKILL),
          fmt::format("{}, and other ranks still ran {} after the first had ended", worst_.message,
                      format_duration(*policy_.after_first_exit)),
          EndReason::wait_expired});
  }
}

void ExitTracker::stop() {
  notice_at_.reset();
  end_at_.reset();
  stopped_ = true;
}

void ExitTracker::fail(StepResult result) {
  if (stopped_) return;
  blamed_rank_ = result.rank;
  blamed_for_ = result.reason;
  stop();
  actions_.fail(std::move(result));
}

}  // namespace ramify::step
