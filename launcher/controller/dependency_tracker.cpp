#include "launcher/controller/dependency_tracker.h"

#include <algorithm>

#include "base/text.h"
#include "launcher/controller/submission.h"

namespace ramify::controller {
namespace {

// The ids that the first task of a record waits for.
Range awaited_ids(const Dependency& dependency) {
  const std::uint32_t first = dependency.first_job();
  return {first, dependency.id_stride() > 0 ? first + 1 : dependency.end_job()};
}

bool differs_by_task(const Dependency& dependency) {
  return awaited_ids(dependency).end < dependency.end_job();
}

// The next id that is in the set if `id` is not, or the reverse.
std::uint32_t next_boundary(const RangeSet<JobId>& set, std::uint32_t id) {
  const auto ranges = set.ranges();
  const auto range = std::ranges::upper_bound(ranges, id, {}, &Range::end);
  if (range == ranges.end()) return UINT32_MAX;
  return range->first > id ? range->first : range->end;
}

}  // namespace

DependencyTracker::State DependencyTracker::Progress::state_of(Dependency::Kind kind) const {
  if (kind == Dependency::AFTER_START) return any_unstarted ? open : met;
  if (any_failed && (kind == Dependency::AFTER_OK || kind == Dependency::AFTER_SAME_TASK))
    return broken;
  if (any_unended) return open;
  return kind == Dependency::AFTER_NOT_OK && !any_failed ? broken : met;
}

DependencyTracker::Progress DependencyTracker::progress_of(Range ids) const {
  return {unstarted_.intersects(ids), unended_.intersects(ids), failed_.intersects(ids)};
}

void DependencyTracker::add(const proto::Job& job) {
  const JobId id{job.id()};
  record_progress(job);
  if (has_ended(job)) return;
  Namesakes& namesakes = by_name_[job.name()];
  mark_oldest(namesakes);
  namesakes.unended[id] = &job;
  if (!is_pending(job)) namesakes.started[id] = &job;
  for (const Dependency& each : job.dependencies()) {
    Dependent& dependent = dependents_[id];
    if (each.kind() == Dependency::SINGLETON) {
      dependent.is_singleton = true;
      continue;
    }
    Awaited& awaited = awaited_[awaited_ids(each)];
    if (awaited.dependents.empty()) awaited.progress = progress_of(awaited_ids(each));
    awaited.dependents.emplace(id, each.kind());
    ++dependent.counts.at(awaited.progress.state_of(each.kind()));
    if (differs_by_task(each)) awaited_by_task_[{each.first_job(), each.end_job()}].insert(id);
  }
}

void DependencyTracker::remove(const proto::Job& job) {
  const JobId id{job.id()};
  if (has_ended(job)) return;
  dependents_.erase(id);
  Namesakes& namesakes = by_name_.at(job.name());
  namesakes.unended.erase(id);
  namesakes.started.erase(id);
  mark_oldest(namesakes);
  if (namesakes.unended.empty()) by_name_.erase(job.name());
  for (const Dependency& each : job.dependencies()) {
    if (each.kind() == Dependency::SINGLETON) continue;
    auto& dependents = awaited_[awaited_ids(each)].dependents;
    dependents.erase({id, each.kind()});
    if (dependents.empty()) awaited_.erase(awaited_ids(each));
    if (!differs_by_task(each)) continue;
    const Range ids{each.first_job(), each.end_job()};
    awaited_by_task_[ids].erase(id);
    if (awaited_by_task_[ids].empty()) awaited_by_task_.erase(ids);
  }
}

void DependencyTracker::record_progress(const proto::Job& job) {
  const Range ids = ids_of(job);
  const Progress before = progress_of(ids);
  const Progress now{is_pending(job) && job.restarts() == 0, !has_ended(job), has_failed(job)};
  now.any_unstarted ? unstarted_.insert(ids) : unstarted_.erase(ids);
  now.any_unended ? unended_.insert(ids) : unended_.erase(ids);
  if (!now.any_failed) failed_.erase(ids);

  awaited_by_task_.for_each_overlapping(ids, [&](Range, const std::multiset<JobId>& dependents) {
    if (now.any_failed) failed_.insert(ids);
    if (now != before) affected_.insert(dependents.begin(), dependents.end());
  });
  awaited_.for_each_overlapping(ids, [&](Range range, Awaited& awaited) {
    if (now.any_failed) failed_.insert(ids);
    const Progress old = std::exchange(awaited.progress, progress_of(range));
    if (old == awaited.progress) return;
    for (const auto& [id, kind] : awaited.dependents) {
      --dependents_.at(id).counts.at(old.state_of(kind));
      ++dependents_.at(id).counts.at(awaited.progress.state_of(kind));
      affected_.insert(id);
    }
  });
}

// Of the jobs with one name, only the oldest can have its singleton dependency met.
void DependencyTracker::mark_oldest(const Namesakes& namesakes) {
  if (namesakes.unended.empty()) return;
  const auto oldest = dependents_.find(namesakes.unended.begin()->first);
  if (oldest != dependents_.end() && oldest->second.is_singleton) affected_.insert(oldest->first);
}

// An older job of the same name, or a younger one that started while this job was held.
const proto::Job* DependencyTracker::singleton_blocker(const proto::Job& job) const {
  const JobId id{job.id()};
  const auto found = by_name_.find(job.name());
  if (found == by_name_.end()) return nullptr;
  const auto& [unended, started] = found->second;
  if (unended.begin()->first < id) return unended.begin()->second;
  const auto younger = started.upper_bound(id);
  return younger == started.end() ? nullptr : younger->second;
}

bool DependencyTracker::are_met(const proto::Job& job) const {
  if (job.dependencies().empty()) return true;
  auto [counts, is_singleton] = dependents_.at(JobId{job.id()});
  if (is_singleton) ++counts.at(singleton_blocker(job) ? open : met);
  return job.needs_one_dependency() ? counts[met] > 0 : counts[open] + counts[broken] == 0;
}

const Dependency* DependencyTracker::find_broken(const proto::Job& job) const {
  if (job.dependencies().empty()) return nullptr;
  const auto& [counts, is_singleton] = dependents_.at(JobId{job.id()});
  const bool has_another = is_singleton || counts[met] + counts[open] > 0;
  if (counts[broken] == 0 || (job.needs_one_dependency() && has_another)) return nullptr;
  const Dependency* last = nullptr;
  for (const Dependency& each : job.dependencies()) {
    const bool is_on_jobs = each.kind() != Dependency::SINGLETON;
    if (is_on_jobs && progress_of(awaited_ids(each)).state_of(each.kind()) == broken) last = &each;
  }
  return last;
}

std::uint32_t DependencyTracker::count_alike(const proto::Job& job) const {
  std::uint32_t count = client::task_count(job);
  for (int i = 0; i < job.dependencies_size() && count > 1; ++i) {
    const Dependency& each = job.dependencies(i);
    if (each.kind() == Dependency::SINGLETON && !singleton_blocker(job)) return 1;
    if (differs_by_task(each)) count = count_alike(each, count);
  }
  return count;
}

// Looks only at the tasks that come just after a boundary of the ended or the failed jobs.
std::uint32_t DependencyTracker::count_alike(const Dependency& by_task, std::uint32_t tasks) const {
  const auto id_at = [&](std::uint32_t offset) {
    return by_task.first_job() + offset * by_task.id_stride();
  };
  const auto state_at = [&](std::uint32_t offset) {
    return progress_of({id_at(offset), id_at(offset) + 1}).state_of(by_task.kind());
  };
  std::uint32_t offset = 0;
  while (offset < tasks && state_at(offset) == state_at(0)) {
    const std::uint32_t boundary =
        std::min(next_boundary(unended_, id_at(offset)), next_boundary(failed_, id_at(offset)));
    offset = (boundary - 1 - by_task.first_job()) / by_task.id_stride() + 1;
  }
  return std::min(offset, tasks);
}

bool DependencyTracker::is_open(const proto::Job& job, const Dependency& dependency) const {
  if (dependency.kind() == Dependency::SINGLETON) return singleton_blocker(job) != nullptr;
  return progress_of(awaited_ids(dependency)).state_of(dependency.kind()) == open;
}

std::vector<std::string> DependencyTracker::list_open(const proto::Job& job) const {
  std::vector<std::string> list;
  for (const Dependency& each : job.dependencies()) {
    if (!is_open(job, each)) continue;
    const std::string other = each.name().empty() ? label_of(*singleton_blocker(job)) : each.name();
    list.push_back(fmt::format("job {} ({})", other, dependency_kinds.at(each.kind())));
  }
  return list;
}

}  // namespace ramify::controller
