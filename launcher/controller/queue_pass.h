#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "launcher/controller/queue.h"
#include "sched/pass.h"

namespace ramify::controller {

// One scheduling pass down the queue. It leaves out the jobs that could neither start, nor be
// planned, nor keep more nodes from those behind them, so its cost does not grow with their number.
// The queue must not change meanwhile.
class QueuePass {
 public:
  static constexpr QueueOrder end_of_queue{INT64_MAX};

  // `input` has all but the pending jobs.
  QueuePass(const Queue& queue, sched::SchedulerInput input, sched::PassMode mode);
  QueuePass(const QueuePass&) = delete;
  QueuePass& operator=(const QueuePass&) = delete;

  // Whether some job that is still to come might start. If not, the rest would only make plans.
  bool may_start_any() const;
  bool has_free_cores() const { return pass_.has_free_cores(); }

  // The next job or task that matters, up to `last`. The caller decides on it before it asks again.
  std::optional<sched::PendingJob> next(QueueOrder last = end_of_queue);
  // One task of a record that is ready, even if next() has left it out.
  sched::PendingJob task_of(const Job& job, JobId id);
  sched::Decision decide(const sched::PendingJob& job) { return pass_.decide(job); }

  const sched::SchedulerInput& input() const { return input_; }

 private:
  struct Candidate {
    const Job* job;
    const ReadyJobs::Identical* identical;
    const ReadyJobs::Similar* similar;
    bool is_first = false;  // Of the identical ones.
  };

  void add_next_request(const ReadyJobs::Similar& similar);
  void add_next_identical(const Candidate& candidate);

  const Queue& queue_;
  sched::SchedulerInput input_;
  sched::Pass pass_;
  QueueOrder position_{INT64_MIN};
  std::map<QueueOrder, Candidate> candidates_;
  std::vector<const ReadyJobs::Similar*> left_out_;
  Time next_release_;
};

}  // namespace ramify::controller
