#include "launcher/controller/queue.h"

#include <algorithm>
#include <chrono>

namespace ramify::controller {

// The warning never comes at once, since the script would not yet have set its trap.
Time warning_time(const proto::Job& job) {
  if (!job.has_warning() || job.was_warned() || job.deadline() == 0) return never;
  return std::max(load_time(job.deadline()) - Duration(job.warning_lead_ms()),
                  load_time(job.started()) + std::chrono::seconds(1));
}

Job& Queue::add(proto::Job record) {
  next_id_ = std::max(next_id_, client::id_after(record));
  const JobId id{record.id()};
  Job& job = jobs_.try_emplace(id, std::move(record), context_).first->second;
  index(job);
  return job;
}

Job& Queue::add_again(proto::Job record) {
  const Range ids = ids_of(record);
  split_at(ids.first);
  split_at(ids.end);
  for (const Job* old : records_with(RangeSet<JobId>(ids))) forget(old->id());
  context_.changed_jobs.insert(JobId{ids.first});
  return add(std::move(record));
}

void Queue::forget(JobId id) {
  unindex(jobs_.at(id));
  jobs_.erase(id);
  context_.changed_jobs.erase(id);
}

void Queue::modify(Job& job, const std::function<void()>& change) {
  plans_.erase(plans_.lower_bound(job.id()), plans_.lower_bound(JobId{ids_of(job.record()).end}));
  unindex(job);
  change();
  index(job);
}

void Queue::index(Job& job) {
  const proto::Job& record = job.record();
  Job::Scheduling& scheduling = job.scheduling;
  if (!job.is(proto::Job::PENDING)) scheduling = {};
  scheduling.bytes = record.ByteSizeLong();
  bytes_ += scheduling.bytes;
  dependencies_.add(record);
  if (job.run.offer) {
    offered_.insert(job.id());
    scheduling.end = job.run.offer->deadline;
    by_end_[{scheduling.end, job.id()}] = &job;
  } else if (job.is(proto::Job::PENDING)) {
    const auto resolved = resolve(record.request());
    scheduling.request = resolved.value_or(nullptr);
    scheduling.unschedulable_reason = resolved ? "" : resolved.error().message;
    unreviewed_.insert(job.id());
  } else if (!job.is(proto::Job::ENDED)) {
    running_.insert(job.id());
    scheduling.end = job.is(proto::Job::RUNNING) ? load_time(record.deadline()) : Time();
    by_end_[{scheduling.end, job.id()}] = &job;
    if (job.is(proto::Job::RUNNING))
      scheduling.due = std::min(scheduling.end, warning_time(record));
    deadlines_.emplace(scheduling.due, job.id());
  }
}

void Queue::unindex(Job& job) {
  bytes_ -= job.scheduling.bytes;
  dependencies_.remove(job.record());
  set_ready(job, false);
  offered_.erase(job.id());
  running_.erase(job.id());
  by_end_.erase({job.scheduling.end, job.id()});
  deadlines_.erase({job.scheduling.due, job.id()});
  begin_times_.erase({load_time(job.record().not_before()), job.id()});
}

void Queue::set_ready(Job& job, bool is_ready) {
  if (std::exchange(job.scheduling.waits_for_nodes, is_ready) == is_ready) return;
  is_ready ? ready_.insert(job) : ready_.erase(job);
}

const Job* Queue::review() {
  while (!begin_times_.empty() && begin_times_.begin()->first <= context_.now)
    unreviewed_.insert(begin_times_.extract(begin_times_.begin()).value().second);
  for (;;) {
    unreviewed_.merge(dependencies_.take_affected());
    if (unreviewed_.empty()) return nullptr;
    const auto found = jobs_.find(unreviewed_.extract(unreviewed_.begin()).value());
    if (found == jobs_.end() || !found->second.is(proto::Job::PENDING)) continue;
    Job& job = found->second;
    const proto::Job& record = job.record();
    split_at(record.id() + dependencies_.count_alike(record));
    if (dependencies_.find_broken(record)) return &job;
    if (job.run.offer || merge_with_neighbour(job)) continue;
    if (job.is_early()) begin_times_.emplace(load_time(record.not_before()), job.id());
    const bool is_ready = job.scheduling.request && !record.held() && !job.is_early() &&
                          dependencies_.are_met(record);
    has_new_ready_ |= is_ready && !job.scheduling.waits_for_nodes;
    set_ready(job, is_ready);
  }
}

// A reservation may be deleted and made anew, so a request that names one is shared only while some
// job holds it.
Result<std::shared_ptr<const ResolvedRequest>> Queue::resolve(const sched::Request& request) {
  const std::string key = request.SerializeAsString();
  const auto known = resolved_requests_.find(key);
  if (known != resolved_requests_.end() &&
      (request.reservation().empty() || known->second.use_count() > 1))
    return known->second;
  const auto is_unused = [](const auto& each) { return each.second.use_count() == 1; };
  if (resolved_requests_.size() > 2 * jobs_.size() + 16)
    std::erase_if(resolved_requests_, is_unused);
  auto resolved = sched::resolve_request(context_.inventory, request, reservations_.all());
  if (!resolved) return fail(resolved.error());
  return resolved_requests_[key] = std::make_shared<ResolvedRequest>(std::move(*resolved));
}

const Job* Queue::find(JobId id) const {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : &found->second;
}

const Job* Queue::record_with(JobId id) const {
  const auto later = jobs_.upper_bound(id);
  if (later == jobs_.begin()) return nullptr;
  const Job& job = std::prev(later)->second;
  return number(id) < ids_of(job.record()).end ? &job : nullptr;
}

std::vector<const Job*> Queue::records_with(const RangeSet<JobId>& ids) const {
  std::vector<const Job*> found;
  for (const Range range : ids.ranges()) {
    const Job* first = record_with(JobId{range.first});
    if (first && (found.empty() || found.back() != first)) found.push_back(first);
    const auto end = jobs_.lower_bound(JobId{range.end});
    for (auto next = jobs_.upper_bound(JobId{range.first}); next != end; ++next)
      found.push_back(&next->second);
  }
  return found;
}

std::vector<JobId> Queue::overdue() const {
  std::vector<JobId> ids;
  for (const auto& [due, id] : deadlines_) {
    if (due > context_.now) break;
    ids.push_back(id);
  }
  return ids;
}

Time Queue::next_due() const {
  const auto deadline = deadlines_.upper_bound({context_.now, JobId{UINT32_MAX}});
  return std::min(deadline == deadlines_.end() ? never : deadline->first,
                  begin_times_.empty() ? never : begin_times_.begin()->first);
}

const sched::Decision* Queue::plan_of(JobId task) const {
  const auto found = plans_.find(task);
  return found == plans_.end() ? nullptr : &found->second;
}

void Queue::set_plan(JobId task, sched::Decision decision) {
  if (decision.start == never) {
    plans_.erase(task);
  } else {
    plans_[task] = std::move(decision);
  }
}

void Queue::describe(sched::SchedulerInput& input) const {
  input.running.reserve(by_end_.size());
  for (const auto& [key, job] : by_end_) {
    input.running.push_back({key.second, &job->run.placement, std::max(key.first, input.now)});
    const proto::Job::ArrayTask& task = job->record().task();
    if (task.throttle() == 0) continue;
    // After an update, more tasks may be running than the throttle allows.
    auto& room =
        input.throttles.try_emplace(JobId{task.first_job()}, task.throttle()).first->second;
    if (room > 0) --room;
  }
}

}  // namespace ramify::controller
