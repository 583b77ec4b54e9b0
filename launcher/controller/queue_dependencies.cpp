// What the jobs of a Queue wait for, other than nodes.

#include "base/text.h"
#include "launcher/controller/queue.h"
#include "launcher/controller/submission.h"

namespace ramify::controller {
namespace {

// The ids under which dependencies may name it: its own, and its array's.
std::set<std::pair<std::uint32_t, std::uint32_t>> ranges_of(const proto::Job& job) {
  return {{job.id(), job.id() + 1}, {job.task().first_job(), job.task().end_job()}};
}

bool succeeded(const proto::Job& job) { return job.result().kind() == proto::JobResult::COMPLETED; }

}  // namespace

// A task whose index the other array lacks waits for all of that, as in Slurm.
void Queue::pair_tasks(std::span<proto::Job> tasks) const {
  for (int i = 0; i < tasks.front().dependencies_size(); ++i) {
    const proto::Dependency whole = tasks.front().dependencies(i);
    if (whole.kind() != proto::Dependency::AFTER_SAME_TASK) continue;
    for (const proto::Job& other : look_up(whole.first_job(), whole.end_job())) {
      const auto task =
          std::ranges::lower_bound(tasks, other.task().index(), {},
                                   [](const proto::Job& each) { return each.task().index(); });
      if (!other.has_task() || task == tasks.end() || task->task().index() != other.task().index())
        continue;
      proto::Dependency& own = *task->mutable_dependencies(i);
      own.set_first_job(other.id());
      own.set_end_job(other.id() + 1);
      own.set_name(client::label_of(other));
    }
  }
}

Status Queue::resolve_dependencies(std::string_view text, Job& job) {
  auto dependencies = parse_dependencies(text);
  if (!dependencies) return fail(dependencies.error());
  job.record.set_needs_one_dependency(dependencies->one_is_enough);
  for (proto::Dependency& dependency : dependencies->list) {
    if (dependency.kind() != proto::Dependency::SINGLETON) {
      const auto owner = owner_of(dependency.name());
      const auto named = select(owner ? std::to_string(*owner) : dependency.name());
      if (!named) return fail("--dependency: {}", named.error().message);
      dependency.set_first_job(named->front().id());
      dependency.set_end_job(named->back().id() + 1);
    }
    // One task's failure dooms only its like.
    const bool is_by_task = dependency.kind() == proto::Dependency::AFTER_SAME_TASK;
    job.dependency_counts.push_back(is_by_task ? std::make_shared<DependencyCounts>()
                                               : counts_of(dependency));
    *job.record.add_dependencies() = std::move(dependency);
  }
  if (const proto::Dependency* broken = broken_dependency(job)) {
    return fail("this can never run: job {} has ended in a way that rules out {}", broken->name(),
                format_dependency(*broken));
  }
  return {};
}

std::shared_ptr<DependencyCounts> Queue::counts_of(const proto::Dependency& dependency) {
  const std::pair range(dependency.first_job(), dependency.end_job());
  if (auto known = counts_[range].lock()) return known;
  if (counts_.size() > 2 * counts_in_use_ + 16) {
    std::erase_if(counts_, [](const auto& entry) { return entry.second.expired(); });
    counts_in_use_ = counts_.size();
  }
  auto counts = std::make_shared<DependencyCounts>();
  for (const proto::Job& job : look_up(range.first, range.second)) {
    if (job.state() != proto::Job::ENDED) {
      ++counts->unended;
    } else if (!succeeded(job)) {
      ++counts->failed;
    }
  }
  counts_[range] = counts;
  return counts;
}

bool Queue::has_dependents(const Job& job) const {
  return std::ranges::any_of(ranges_of(job.record), [&](const auto& range) {
    return range.first != range.second && counts_.contains(range);
  });
}

bool Queue::count_ended(const Job& job) {
  bool settles = false;
  for (const auto& range : ranges_of(job.record)) {
    const auto known = counts_.find(range);
    const auto counts = known == counts_.end() ? nullptr : known->second.lock();
    if (!counts || counts->unended == 0) continue;
    if (!succeeded(job.record) && counts->failed++ == 0) settles = true;
    if (--counts->unended == 0) settles = true;
  }
  return settles;
}

Queue::DependencyState Queue::dependency_state(const proto::Dependency& dependency,
                                               const DependencyCounts& counts) {
  const bool wants_success = dependency.kind() == proto::Dependency::AFTER_OK ||
                             dependency.kind() == proto::Dependency::AFTER_SAME_TASK;
  if (wants_success && counts.failed > 0) return DependencyState::broken;
  if (counts.unended > 0) return DependencyState::open;
  const bool wants_failure = dependency.kind() == proto::Dependency::AFTER_NOT_OK;
  return wants_failure && counts.failed == 0 ? DependencyState::broken : DependencyState::met;
}

Queue::DependencyState Queue::dependency_state(const Job& job, int dependency) const {
  const proto::Dependency& wanted = job.record.dependencies(dependency);
  if (wanted.kind() == proto::Dependency::AFTER_START)
    return have_started(wanted) ? DependencyState::met : DependencyState::open;
  if (wanted.kind() != proto::Dependency::SINGLETON)
    return dependency_state(wanted, *job.dependency_counts[dependency]);
  return singleton_blocker(job) ? DependencyState::open : DependencyState::met;
}

// An older one, or a younger that started while this was held.
const Job* Queue::singleton_blocker(const Job& job) const {
  for (const JobId id : by_name_.at(job.record.name())) {
    const Job& other = jobs_.at(id);
    if (id < job.id() || (id > job.id() && !other.is(proto::Job::PENDING))) return &other;
  }
  return nullptr;
}

// Or been cancelled.
bool Queue::have_started(const proto::Dependency& dependency) const {
  return std::none_of(jobs_.lower_bound(JobId{dependency.first_job()}),
                      jobs_.lower_bound(JobId{dependency.end_job()}), [](const auto& entry) {
                        return entry.second.is(proto::Job::PENDING) &&
                               entry.second.record.restarts() == 0;
                      });
}

bool Queue::dependencies_met(const Job& job) const {
  for (int i = 0; i < job.record.dependencies_size(); ++i) {
    const bool is_met = dependency_state(job, i) == DependencyState::met;
    if (is_met == job.record.needs_one_dependency()) return is_met;
  }
  return job.dependency_counts.empty() || !job.record.needs_one_dependency();
}

std::vector<std::string> Queue::unmet_dependencies(const Job& job) const {
  std::vector<std::string> unmet;
  if (dependencies_met(job)) return unmet;
  for (int i = 0; i < job.record.dependencies_size(); ++i) {
    if (dependency_state(job, i) != DependencyState::open) continue;
    const proto::Dependency& dependency = job.record.dependencies(i);
    const std::string other = dependency.name().empty()
                                  ? client::label_of(singleton_blocker(job)->record)
                                  : dependency.name();
    unmet.push_back(
        fmt::format("job {} ({})", other, split(format_dependency(dependency), ':').front()));
  }
  return unmet;
}

const proto::Dependency* Queue::broken_dependency(const Job& job) {
  const proto::Dependency* broken = nullptr;
  for (std::size_t i = 0; i < job.dependency_counts.size(); ++i) {
    const proto::Dependency& dependency = job.record.dependencies(static_cast<int>(i));
    if (dependency_state(dependency, *job.dependency_counts[i]) == DependencyState::broken) {
      broken = &dependency;
    } else if (job.record.needs_one_dependency()) {
      return nullptr;
    }
  }
  return broken;
}

}  // namespace ramify::controller
