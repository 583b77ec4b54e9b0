#include "launcher/controller/dependency_tracker.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "launcher/controller/submission.h"

namespace ramify::controller {
namespace {

// A dependency may name a job by its own id, or by the ids of its array.
std::array<Range, 2> ranges_of(const proto::Job& job) {
  return {{{job.id(), job.id() + 1}, {job.task().first_job(), job.task().end_job()}}};
}

}  // namespace

void DependencyTracker::add(const proto::Job& job) {
  const JobId id{job.id()};
  is_pending(job) && job.restarts() == 0 ? unstarted_.insert(id) : unstarted_.erase(id);
  if (!has_failed(job)) failed_.erase(id);
  if (has_ended(job)) {
    record_end(job);
    return;
  }
  unended_.insert(id);
  by_name_[job.name()][job.id()] = &job;
  // A job that runs may be requeued, and then depends on the same jobs again.
  for (const Dependency& each : job.dependencies()) {
    if (unended_.intersects(Range{each.first_job(), each.end_job()}))
      awaited_.emplace(each.first_job(), each.end_job());
  }
  needs_check |= is_pending(job) && find_broken(job) != nullptr;
}

void DependencyTracker::await(const proto::Job& job) {
  for (const Range range : ranges_of(job)) {
    if (range.first < range.end) awaited_.emplace(range.first, range.end);
  }
}

void DependencyTracker::remove(const proto::Job& job) {
  by_name_[job.name()].erase(job.id());
  if (by_name_[job.name()].empty()) by_name_.erase(job.name());
}

// Only the first failure in a range, and its last end, can break a dependency.
void DependencyTracker::record_end(const proto::Job& job) {
  const bool is_awaited_failure = has_failed(job) && has_dependents(job);
  unended_.erase(JobId{job.id()});
  for (const Range range : ranges_of(job)) {
    if (!awaited_.contains({range.first, range.end})) continue;
    const bool is_last = !unended_.intersects(range);
    needs_check |= is_last || (is_awaited_failure && !failed_.intersects(range));
    if (is_last) awaited_.erase({range.first, range.end});
  }
  if (is_awaited_failure) failed_.insert(JobId{job.id()});
}

bool DependencyTracker::has_dependents(const proto::Job& job) const {
  return std::ranges::any_of(ranges_of(job),
                             [&](Range ids) { return awaited_.contains({ids.first, ids.end}); });
}

DependencyTracker::State DependencyTracker::evaluate(const proto::Job& job,
                                                     const Dependency& dependency) const {
  const Dependency::Kind kind = dependency.kind();
  const Range ids{dependency.first_job(), dependency.end_job()};
  if (kind == Dependency::SINGLETON) return singleton_blocker(job) ? State::open : State::met;
  if (kind == Dependency::AFTER_START) return unstarted_.intersects(ids) ? State::open : State::met;
  const bool any_failed = failed_.intersects(ids);
  if (any_failed && (kind == Dependency::AFTER_OK || kind == Dependency::AFTER_SAME_TASK))
    return State::broken;
  if (unended_.intersects(ids)) return State::open;
  return kind == Dependency::AFTER_NOT_OK && !any_failed ? State::broken : State::met;
}

// An older job of the same name, or a younger one that started while this job was held.
const proto::Job* DependencyTracker::singleton_blocker(const proto::Job& job) const {
  if (!by_name_.contains(job.name())) return nullptr;
  for (const auto& [id, other] : by_name_.at(job.name())) {
    if (id < job.id() || (id > job.id() && !is_pending(*other))) return other;
  }
  return nullptr;
}

bool DependencyTracker::are_met(const proto::Job& job) const {
  const auto is_met = [&](const auto& each) { return evaluate(job, each) == State::met; };
  return job.needs_one_dependency() && !job.dependencies().empty()
             ? std::ranges::any_of(job.dependencies(), is_met)
             : std::ranges::all_of(job.dependencies(), is_met);
}

std::vector<std::string> DependencyTracker::list_open(const proto::Job& job) const {
  std::vector<std::string> open;
  for (const Dependency& each : job.dependencies()) {
    if (evaluate(job, each) != State::open) continue;
    const std::string other = each.name().empty() ? label_of(*singleton_blocker(job)) : each.name();
    open.push_back(fmt::format("job {} ({})", other, dependency_kinds.at(each.kind())));
  }
  return open;
}

const Dependency* DependencyTracker::find_broken(const proto::Job& job) const {
  const Dependency* broken = nullptr;
  for (const Dependency& each : job.dependencies()) {
    if (each.kind() != Dependency::SINGLETON && evaluate(job, each) == State::broken) {
      broken = &each;
    } else if (job.needs_one_dependency()) {
      return nullptr;
    }
  }
  return broken;
}

}  // namespace ramify::controller
