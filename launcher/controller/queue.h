#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/size.h"
#include "launcher/controller/dependency_tracker.h"
#include "launcher/controller/job.h"
#include "launcher/controller/ready_jobs.h"
#include "launcher/controller/submission.h"

namespace ramify::controller {

inline constexpr std::size_t max_live_jobs = 1'000'000;  // The tasks in one record count as one.
inline constexpr std::uint64_t max_live_bytes = 256 * mebibyte;
inline constexpr std::uint32_t max_job_id = 4'000'000'000;

// When a running job is to get its warning signal, or never.
Time warning_time(const proto::Job& job);

// The jobs whose end has not been saved, indexed so that no event has to look at them all. It does
// no I/O.
//
// Tasks of an array that are alike and have never run share a record, which has the id of the
// first. A task is split off before it alone changes, and review() merges those that are alike
// again. Both records are then saved in one transaction, like all changes of a cycle.
class Queue {
 public:
  Queue(JobContext& context, const ReservationTable& reservations, std::uint32_t next_id)
      : context_(context), reservations_(reservations), next_id_(next_id) {}

  // Checks a submission, and returns its jobs. They join the queue with add(), once they are saved.
  Result<Jobs> validate(const proto::Submission& submission, const DependencySpec& depends_on);
  Status check_room(std::size_t records, std::uint64_t bytes) const;
  Status check_for_cycle(const Job& job, const DependencySpec& depends_on) const;

  Job& add(proto::Job record);
  // Like add(), for a job that has been in the queue before, or still is but holds no node.
  Job& add_again(proto::Job record);
  // Calls `change`, which may alter the job's state or its place in the queue, and reindexes it.
  void modify(Job& job, const std::function<void()>& change);
  void forget(JobId id);

  // Splits records until none has tasks both in and outside `ids`, or tasks that `depends_on`
  // treats differently. Returns those that are in `ids`.
  Result<std::vector<JobId>> split_off(const RangeSet<JobId>& ids,
                                       const DependencySpec& depends_on = {});
  Job& split_off(JobId task);

  // Works out what the latest changes, and the time, mean for the pending jobs. It stops at one
  // whose dependency is broken, which the caller must end before it calls again.
  const Job* review();
  // Whether review() has found a job newly ready since the last call.
  bool take_has_new_ready() { return std::exchange(has_new_ready_, false); }

  const Job* find(JobId id) const;         // The record that begins with this id.
  const Job* record_with(JobId id) const;  // The same, or one in which this is a later task.
  std::vector<const Job*> records_with(const RangeSet<JobId>& ids) const;
  Job& at(JobId id) { return jobs_.at(id); }
  const std::map<JobId, Job>& jobs() const { return jobs_; }
  const ReadyJobs& ready() const { return ready_; }
  const std::set<JobId>& running() const { return running_; }  // With those that are ENDING.
  const std::set<JobId>& offered() const { return offered_; }
  DependencyTracker& dependencies() { return dependencies_; }
  const DependencyTracker& dependencies() const { return dependencies_; }
  std::uint32_t next_id() const { return next_id_; }

  // The running jobs whose warning or deadline has come.
  std::vector<JobId> overdue() const;
  // The next time of a warning or a deadline, or that some job has named with --begin.
  Time next_due() const;

  // A pending job's plan is the latest decision that gave it a start.
  const sched::Decision* plan_of(JobId task) const;
  void set_plan(JobId task, sched::Decision decision);
  // Fills in the jobs that hold nodes.
  void describe(sched::SchedulerInput& input) const;

 private:
  void index(Job& job);
  void unindex(Job& job);
  void set_ready(Job& job, bool is_ready);
  void split_at(std::uint32_t id);
  bool merge(Job& first, Job& second);
  bool merge_with_neighbour(Job& job);
  Result<Jobs> make_tasks(proto::Job job, std::string_view array,
                          const DependencySpec& depends_on) const;
  Result<std::shared_ptr<const ResolvedRequest>> resolve(const sched::Request& request);

  JobContext& context_;
  const ReservationTable& reservations_;
  std::uint32_t next_id_;
  std::map<JobId, Job> jobs_;
  std::uint64_t bytes_ = 0;  // Of their records.

  std::set<JobId> unreviewed_;
  ReadyJobs ready_{context_.inventory};
  bool has_new_ready_ = false;
  std::map<JobId, sched::Decision> plans_;
  std::set<JobId> offered_;
  std::set<JobId> running_;
  // Those two together, with the latest end first, which is the order that a pass reads fastest.
  std::map<std::pair<Time, JobId>, const Job*, std::greater<>> by_end_;
  std::set<std::pair<Time, JobId>> deadlines_;  // Or warnings, which come sooner.
  std::set<std::pair<Time, JobId>> begin_times_;
  DependencyTracker dependencies_;
  // Jobs that make the same request share its resolved form.
  std::unordered_map<std::string, std::shared_ptr<const ResolvedRequest>> resolved_requests_;
};

}  // namespace ramify::controller
