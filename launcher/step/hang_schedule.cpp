#include "launcher/step/hang_schedule.h"

#include <algorithm>

namespace ramify::step {
namespace {

constexpr int queries_per_timeout = 4;
constexpr int min_quiet_answers = 3;
// Over a shorter time a loop of short sleeps could not be told from a poll.
constexpr Duration min_query_interval{500};
constexpr Duration max_query_interval{60'000};
// This bounds what the queries cost a step that works.
constexpr Duration min_interval_at_work{1000};

}  // namespace

HangSchedule::HangSchedule(Duration timeout, TimePoint now)
    : timeout_(timeout),
      interval_(std::clamp(timeout / queries_per_timeout, min_query_interval, max_query_interval)) {
  on_progress(now);
}

void HangSchedule::on_progress(TimePoint now) {
  next_query_ = now + std::max(interval_, min_interval_at_work);
  asked_at_.reset();
  waiting_since_.reset();
  quiet_answers_ = 0;
  is_hung_ = false;
}

proto::InspectQuery HangSchedule::begin_query(TimePoint now) {
  asked_at_ = now;
  proto::InspectQuery query;
  query.set_subject(proto::InspectQuery::PROGRESS);
  query.set_begins_wait(quiet_answers_ == 0);
  return query;
}

// A wait counts from an answer to a query, and so never includes time that no agent has compared.
// A silent host's ranks may be at work, so it counts only if it stays silent throughout.
void HangSchedule::on_answer(const proto::InspectResponse& answer, TimePoint now) {
  if (!asked_at_) return;
  const proto::Progress& progress = answer.result().progress();
  const HostSet silent = load_ranges<HostId>(answer.silent_hosts());
  const bool same_hosts = std::exchange(silent_, silent) == silent;
  if (!waiting_since_ || progress.works() || !progress.waits() || !same_hosts) {
    on_progress(now);
    waiting_since_ = now;
    return;
  }
  const TimePoint deadline = *waiting_since_ + timeout_;
  is_hung_ = ++quiet_answers_ >= min_quiet_answers && *asked_at_ >= deadline;
  next_query_ = std::clamp(deadline, now + min_query_interval, now + interval_);
}

}  // namespace ramify::step
