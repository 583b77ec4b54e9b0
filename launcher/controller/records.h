#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/range_set.h"
#include "launcher/client/job_record.h"
#include "launcher/client/job_result.h"

// What the controller exchanges with its database, and the names that the controller uses
// throughout.
namespace ramify::controller {

using client::label_of;
using client::load_time;
using client::make_result;
using client::store_time;
using proto::JobResult;
using sched::JobId;
using sched::never;
using sched::NodeId;
using sched::Time;

// A line of 'ramify log'.
struct LogEntry {
  JobId job;
  Time time;
  std::string step;  // "batch", "extern" or a number. Empty for the job itself.
  std::string text;
};

// The contents of one transaction, or what a new controller starts from.
struct Records {
  std::vector<proto::Job> jobs;
  std::vector<LogEntry> events;
  std::vector<std::pair<JobId, proto::JobStep>> ended_steps;
  std::vector<proto::NodeRecord> nodes;
  std::optional<std::vector<proto::Reservation>> reservations;  // All of them, if any changed.
  RangeSet<JobId> failed_jobs;  // Only loaded: the failures among those that `jobs` depend on.

  bool empty() const { return jobs.empty() && events.empty() && nodes.empty() && !reservations; }
};

inline bool has_failed(const proto::Job& job) {
  return job.state() == proto::Job::ENDED && job.result().kind() != JobResult::COMPLETED;
}

}  // namespace ramify::controller
