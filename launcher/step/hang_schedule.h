#pragma once

#include "base/duration.h"
#include "base/range_set.h"
#include "launcher/stacks/messages.pb.h"

namespace ramify::step {

// Decides when the agents are asked about their ranks' progress, and when their answers add up to a
// hang. It does no I/O: HangWatch is its shell.
class HangSchedule {
 public:
  HangSchedule(Duration timeout, TimePoint now);

  // Output has arrived, or something else excuses the ranks up to now.
  void on_progress(TimePoint now);
  TimePoint next_query() const { return next_query_; }
  proto::InspectQuery begin_query(TimePoint now);
  void on_answer(const proto::InspectResponse& answer, TimePoint now);
  // Only progress makes it false again.
  bool is_hung() const { return is_hung_; }

 private:
  Duration timeout_;
  Duration interval_;
  TimePoint next_query_;
  std::optional<TimePoint> asked_at_;       // Unset if progress has overtaken the query.
  std::optional<TimePoint> waiting_since_;  // Unset until the agents have read their ranks once.
  int quiet_answers_ = 0;
  HostSet silent_;
  bool is_hung_ = false;
};

}  // namespace ramify::step
