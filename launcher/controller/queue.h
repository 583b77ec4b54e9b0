#pragma once

#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "launcher/controller/dependency_tracker.h"
#include "launcher/controller/job.h"
#include "launcher/controller/submission.h"

namespace ramify::controller {

inline constexpr std::size_t max_live_jobs = 1'000'000;

// The jobs whose end has not been saved, indexed for the scheduler. It does no I/O.
class Queue {
 public:
  Queue(JobContext& context, const ReservationTable& reservations, std::uint32_t next_id)
      : context_(context), reservations_(reservations), next_id_(next_id) {}

  // Checks a submission, and returns its jobs. They join the queue with add(), once they are saved.
  Result<Jobs> validate(const proto::Submission& submission, const DependencySpec& depends_on);
  Job& add(proto::Job record);
  // Like add(), for a job that has been in the queue before, or still is but holds no node.
  Job& add_again(proto::Job record);
  // Calls `change`, which may alter the job's state or its place in the queue, and reindexes it.
  void modify(Job& job, const std::function<void()>& change);
  Status check_for_cycle(const Job& job, const DependencySpec& depends_on) const;
  void forget(JobId id) { jobs_.erase(id); }

  const Job* find(JobId id) const;
  Job& at(JobId id) { return jobs_.at(id); }
  std::map<JobId, Job>& jobs() { return jobs_; }
  const std::map<JobId, Job>& jobs() const { return jobs_; }
  const std::set<JobId>& running() const { return running_; }  // With those that are ENDING.
  const std::set<JobId>& offered() const { return offered_; }
  DependencyTracker& dependencies() { return dependencies_; }
  const DependencyTracker& dependencies() const { return dependencies_; }
  std::uint32_t next_id() const { return next_id_; }
  // The next time that some job has named with --begin.
  Time next_begin_time();

  // Fills in the jobs that hold nodes, and the pending ones that wait for nothing but nodes. At
  // most `max_tasks` tasks of each array are listed.
  void describe(sched::SchedulerInput& input, std::size_t max_tasks) const;

 private:
  void index(Job& job);
  void unindex(const Job& job);
  Result<std::shared_ptr<const ResolvedRequest>> resolve(const sched::Request& request);

  JobContext& context_;
  const ReservationTable& reservations_;
  std::uint32_t next_id_;
  std::map<JobId, Job> jobs_;
  // The pending jobs that are neither held nor offered, by negated tier and priority, and then by
  // id.
  std::map<std::pair<std::int64_t, JobId>, const Job*> unheld_;
  std::set<JobId> offered_;
  std::set<JobId> running_;
  std::set<Time> begin_times_;
  // In any other array, the first task that has to wait shows that the later ones have to as well.
  std::set<std::uint32_t> uneven_arrays_;
  DependencyTracker dependencies_;
  // Jobs that make the same request share its resolved form.
  std::unordered_map<std::string, std::shared_ptr<const ResolvedRequest>> resolved_requests_;
};

}  // namespace ramify::controller
