#pragma once

#include <map>
#include <optional>
#include <span>

#include "launcher/controller/job_manager.h"

// Scheduling passes that start nothing, from which users learn why their jobs wait.
namespace ramify::controller {

// A pass as far as the last of the jobs that are asked about.
class DryRunPass {
 public:
  DryRunPass(const JobManager& manager, std::span<const proto::Job> asked);

  // Divides one of those records, so that each task with an expected start has its own.
  Jobs divide(const proto::Job& job) const;
  // Gives nothing for a job that does not wait for nodes.
  const sched::Decision* decision_on(const proto::Job& part) const;

 private:
  std::map<JobId, sched::Decision> decisions_;
};

// What sched::explain() and sched::suggest() need for one job.
struct QueueAround {
  sched::SchedulerInput input;  // It has only the pending jobs that make a difference to this one.
  std::size_t place;
};
// For the first task of the record. Gives nothing if that does not wait for nodes.
std::optional<QueueAround> queue_around(const JobManager& manager, const proto::Job& job);

}  // namespace ramify::controller
