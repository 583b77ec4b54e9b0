#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <unordered_map>

#include "launcher/client/job_record.h"
#include "launcher/controller/step_scheduler.h"

namespace ramify::controller {

inline constexpr std::size_t max_live_jobs = 1'000'000;
inline constexpr std::size_t max_job_name = 1024;

// How the jobs that a dependency names have fared.
struct DependencyCounts {
  std::uint32_t unended = 0;
  std::uint32_t failed = 0;
};

struct Job {
  proto::Job record;

  // While it is pending. Without a demand, `flaw` says why the cluster can no longer run it.
  std::shared_ptr<const sched::ResolvedRequest> resolved_request;
  std::string unschedulable_reason;
  std::vector<std::shared_ptr<DependencyCounts>> dependency_counts;  // By dependency.
  std::optional<sched::Decision> plan;                               // From the latest pass.

  // From its start.
  sched::Placement placement;
  bool is_dispatched = false;  // Its start is saved, so its nodes may hear of it.
  std::set<NodeId> unconfirmed_nodes;
  std::set<NodeId> busy_nodes;
  std::unique_ptr<StepScheduler> steps;

  JobId id() const { return JobId{record.id()}; }
  bool is(proto::Job::State state) const { return record.state() == state; }
  bool is_early(Time now) const { return client::store_time(now) < record.not_before(); }
  bool has_unsaved_start() const { return is(proto::Job::RUNNING) && !is_dispatched; }
};

// The jobs that have not ended, their order, and what each depends on. It does no I/O.
class Queue {
 public:
  // Reads saved jobs, with ids from `first` up to `end`.
  using Archive = std::function<std::vector<proto::Job>(std::uint32_t first, std::uint32_t end)>;
  using Reservations = std::span<const sched::Reservation>;

  Queue(const sched::Inventory& inventory, std::uint32_t next_id, Archive archive);

  // Checks a submission, and returns its jobs. They join the queue with add(), once they are saved.
  Result<std::vector<proto::Job>> validate(const proto::Submission& submission,
                                           Reservations reservations, Time now);
  Job& add(proto::Job record, Reservations reservations);

  void set_held(Job& job, bool held);
  void mark_pending(Job& job, Reservations reservations);
  void mark_started(Job& job);
  // Whether some job depends on it.
  bool has_dependents(const Job& job) const;
  // Puts a changed record in the place of the job's own.
  void replace(Job& job, proto::Job record, Reservations reservations);
  // Returns whether that settles a dependency.
  bool mark_ended(Job& job);
  void forget(JobId id) { jobs_.erase(id); }

  // The next time before which some job was not to start.
  Time next_begin_time(Time now);

  Job* find(JobId id);
  std::map<JobId, Job>& jobs() { return jobs_; }
  const std::map<JobId, Job>& jobs() const { return jobs_; }
  const std::set<JobId>& running() const { return running_; }

  // "17" names a job, or a whole array; "17_3" a task. They may have ended.
  Result<std::vector<proto::Job>> select(std::string_view name) const;
  Result<proto::Job> select_one(std::string_view name) const;
  // The job that has "18" or "17+1" as a component other than its first. Those cannot be selected.
  std::optional<std::uint32_t> owner_of(std::string_view name) const;
  // All that have not ended, and the ended ones among the latest so many.
  std::vector<proto::Job> with_history(std::uint32_t latest) const;

  // Fills in the running jobs, and those that wait for nothing but nodes. Of each array,
  // the tasks beyond `most_tasks` are left out.
  void describe(sched::SchedulerInput& input, std::size_t max_tasks) const;

  // The jobs that a pending one still waits for, as "job 17 (afterok)". Empty if it is free to go.
  std::vector<std::string> unmet_dependencies(const Job& job) const;

  // A dependency that can no longer be met, and that dooms the job.
  static const proto::Dependency* broken_dependency(const Job& job);

 private:
  enum class DependencyState { met, open, broken };

  static DependencyState dependency_state(const proto::Dependency& dependency,
                                          const DependencyCounts& counts);
  DependencyState dependency_state(const Job& job, int dependency) const;
  const Job* singleton_blocker(const Job& job) const;
  bool have_started(const proto::Dependency& dependency) const;
  bool dependencies_met(const Job& job) const;
  Status resolve_dependencies(std::string_view text, Job& job);
  bool count_ended(const Job& job);
  void pair_tasks(std::span<proto::Job> tasks) const;
  std::shared_ptr<DependencyCounts> counts_of(const proto::Dependency& dependency);
  Result<std::shared_ptr<const sched::ResolvedRequest>> resolve(const sched::Request& request,
                                                                Reservations reservations);
  void drop_name(const Job& job);
  std::vector<proto::Job> look_up(std::uint32_t first, std::uint32_t end) const;
  std::vector<proto::Job> look_up_task(std::uint32_t first, std::uint32_t end,
                                       std::uint32_t index) const;

  const sched::Inventory& inventory_;
  std::uint32_t next_id_;
  Archive archive_;
  std::map<JobId, Job> jobs_;
  // The pending jobs that are not held, by negated priority and id.
  std::map<std::pair<std::int64_t, JobId>, const Job*> unheld_;
  std::set<JobId> running_;
  std::set<Time> begin_times_;
  std::map<std::string, std::set<JobId>> by_name_;

  // Both are shared by the tasks of an array, and by other jobs that are alike.
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::weak_ptr<DependencyCounts>> counts_;
  std::unordered_map<std::string, std::shared_ptr<const sched::ResolvedRequest>> resolved_requests_;
  std::size_t counts_in_use_ = 0;  // When it was last pruned.
};

}  // namespace ramify::controller
