#include "launcher/controller/queue_pass.h"

#include <algorithm>
#include <utility>

namespace ramify::controller {

QueuePass::QueuePass(const Queue& queue, sched::SchedulerInput input, sched::PassMode mode)
    : queue_(queue),
      input_(std::move(input)),
      pass_(input_, mode),
      next_release_(pass_.next_release()) {
  for (const auto& [key, similar] : queue_.ready().groups()) add_next_request(similar);
}

bool QueuePass::may_start_any() const {
  return std::ranges::any_of(candidates_, [&](const auto& candidate) {
    const ReadyJobs::Similar& similar = *candidate.second.similar;
    return pass_.may_start_now(similar.smallest(), similar.shortest());
  });
}

std::optional<sched::PendingJob> QueuePass::next(QueueOrder last) {
  // A job has started that ends before all others. The next that waits keeps its nodes from then.
  if (std::exchange(next_release_, pass_.next_release()) != pass_.next_release()) {
    for (const ReadyJobs::Similar* similar : std::exchange(left_out_, {}))
      add_next_request(*similar);
  }
  while (!candidates_.empty() && candidates_.begin()->first <= last) {
    const auto entry = candidates_.extract(candidates_.begin());
    const Candidate& candidate = entry.mapped();
    position_ = entry.key();
    if (const ReadyJobs::Similar* similar = candidate.similar; candidate.is_first) {
      if (pass_.can_leave_out(similar->smallest(), similar->shortest())) {
        left_out_.push_back(similar);
        continue;
      }
      add_next_request(*similar);
    }
    const sched::PendingJob job = task_of(*candidate.job, position_.id);
    if (pass_.known_reason(job)) continue;
    add_next_identical(candidate);
    return job;
  }
  return std::nullopt;
}

void QueuePass::add_next_request(const ReadyJobs::Similar& similar) {
  const auto found = similar.by_first_job.upper_bound(position_);
  if (found == similar.by_first_job.end()) return;
  const auto& [order, identical] = *found;
  candidates_[order] = {identical->begin()->second, identical, &similar, true};
}

void QueuePass::add_next_identical(const Candidate& candidate) {
  const std::uint32_t next_id = number(position_.id) + 1;
  if (next_id < ids_of(candidate.job->record()).end) {
    candidates_[{position_.rank, JobId{next_id}}] = {candidate.job, candidate.identical,
                                                     candidate.similar};
  } else if (const auto later = candidate.identical->upper_bound(position_);
             later != candidate.identical->end()) {
    candidates_[later->first] = {later->second, candidate.identical, candidate.similar};
  }
}

sched::PendingJob QueuePass::task_of(const Job& job, JobId id) {
  const proto::Job::ArrayTask& task = job.record().task();
  const JobId array{task.first_job()};
  if (task.throttle() > 0) input_.throttles.try_emplace(array, task.throttle());
  return {id, job.scheduling.request.get(), job.record().priority(), array, queue_.plan_of(id)};
}

}  // namespace ramify::controller
