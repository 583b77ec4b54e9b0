#include "launcher/controller/job_finder.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "sched/components.h"

namespace ramify::controller {
namespace {

constexpr std::uint32_t max_ended_listed = 100'000;

bool names_job(const JobSelection& selection, std::uint32_t id) {
  const std::string plain = std::to_string(id);
  return std::ranges::any_of(
      selection.jobs(), [&](const auto& name) { return name == plain || name == plain + "+0"; });
}

}  // namespace

// The queue's record of a job is newer than the stored one.
Jobs JobFinder::read(std::uint32_t first, std::uint32_t end) const {
  Jobs found;
  std::uint32_t next = first;
  const auto add_stored = [&](std::uint32_t until) {
    if (next < until) std::ranges::move(database_.jobs(next, until), std::back_inserter(found));
  };
  auto live = queue_.jobs().upper_bound(JobId{first});
  if (live != queue_.jobs().begin()) --live;
  for (; live != queue_.jobs().end() && number(live->first) < end && next < end; ++live) {
    const proto::Job& record = live->second.record();
    if (ids_of(record).end <= first) continue;
    add_stored(record.id());
    found.push_back(narrowed_to(record, {first, end}));
    next = ids_of(record).end;
  }
  add_stored(end);
  return found;
}

// Indexes rise with ids, and a large array would take long to read whole.
Jobs JobFinder::read_task(std::uint32_t first, std::uint32_t end, std::uint32_t index) const {
  while (first < end) {
    const std::uint32_t middle = std::midpoint(first, end);
    Jobs task = read(middle, middle + 1);
    if (task.empty() || task.front().task().index() == index) return task;
    task.front().task().index() < index ? first = middle + 1 : end = middle;
  }
  return {};
}

std::optional<std::uint32_t> JobFinder::owner_of(std::string_view name) const {
  const std::uint32_t id = client::id_of_component(name).value_or(queue_.next_id());
  if (id >= queue_.next_id() || !read(id, id + 1).empty()) return std::nullopt;
  const Jobs before = read(id - std::min<std::uint32_t>(id, sched::max_components), id);
  if (before.empty() || client::id_after(before.back()) <= id) return std::nullopt;
  return before.back().id();
}

Result<Jobs> JobFinder::find(std::string_view name) const {
  if (const auto owner = owner_of(name)) {
    return fail("{} is a component of job {}, and those go only together. Name the whole job", name,
                *owner);
  }
  if (name.ends_with("+0")) name.remove_suffix(2);
  const std::size_t bar = name.find('_');
  const auto id = parse_number<std::uint32_t>(name.substr(0, bar));
  const auto index = bar == npos ? std::nullopt : parse_number<std::uint32_t>(name.substr(bar + 1));
  if (!id || (bar != npos && !index))
    return fail(ErrorCode::unknown_job, "{} is not a job's id, such as 17 or 17_3", quote(name));

  Jobs found = read(*id, *id + 1);
  if (!found.empty() && found.front().task().first_job() == *id) {
    const std::uint32_t end = found.front().task().end_job();
    found = index ? read_task(*id, end, *index) : read(*id, end);
  } else if (index) {
    found.clear();
  }
  if (found.empty())
    return fail(ErrorCode::unknown_job, "there is no job {}. 'ramify jobs --all' lists them", name);
  return found;
}

Result<proto::Job> JobFinder::find_one(std::string_view name) const {
  const auto jobs = find(name);
  if (!jobs) return fail(jobs.error());
  if (jobs->size() == 1 && client::task_count(jobs->front()) == 1) return jobs->front();
  return fail("job {} is an array. Name one of its tasks, such as {}", name, label_of(jobs->at(0)));
}

Result<Jobs> JobFinder::select(const JobSelection& selection) const {
  Jobs jobs;
  if (selection.all()) {
    const std::uint32_t first = queue_.next_id() - std::min(queue_.next_id(), max_ended_listed);
    for (const auto& [id, job] : queue_.jobs()) {
      if (number(id) < first) jobs.push_back(narrowed_to(job.record(), {0, first}));
    }
    std::ranges::move(read(first, queue_.next_id()), std::back_inserter(jobs));
    return jobs;
  }
  for (const std::string& name : selection.jobs()) {
    auto named = find(name);
    // A component's id is not unknown, and does no harm beside the id of its job.
    const auto owner = named ? std::nullopt : owner_of(name);
    if (owner ? names_job(selection, *owner) : !named && selection.skips_unknown()) continue;
    if (!named) return named;
    std::ranges::move(*named, std::back_inserter(jobs));
  }
  if (!selection.jobs().empty()) return jobs;
  for (const auto& [id, job] : queue_.jobs()) {
    if (label_of(job.record()) != selection.own_job()) jobs.push_back(job.record());
  }
  return jobs;
}

JobSelection JobFinder::with_whole_jobs(JobSelection selection) const {
  for (int i = 0; i < selection.jobs_size(); ++i) {
    const auto owner = owner_of(selection.jobs(i));
    if (owner && !names_job(selection, *owner)) selection.add_jobs(std::to_string(*owner));
  }
  return selection;
}

RangeSet<JobId> JobFinder::failures_among(
    const google::protobuf::RepeatedPtrField<Dependency>& dependencies) const {
  RangeSet<JobId> failed;
  for (const Dependency& each : dependencies) {
    for (const proto::Job& job : read(each.first_job(), each.end_job())) {
      if (has_failed(job)) failed.insert(ids_of(job));
    }
  }
  return failed;
}

Result<DependencySpec> JobFinder::resolve_dependencies(std::string_view text) const {
  auto parsed = parse_dependencies(text);
  if (!parsed) return parsed;
  for (Dependency& dependency : parsed->list) {
    if (dependency.kind() == Dependency::SINGLETON) continue;
    const auto owner = owner_of(dependency.name());
    const auto named = find(owner ? std::to_string(*owner) : dependency.name());
    if (!named) return fail(ErrorCode::bad_dependency, "--dependency: {}", named.error().message);
    dependency.set_first_job(named->front().id());
    dependency.set_end_job(ids_of(named->back()).end);
    for (const proto::Job& job : *named) {
      if (has_failed(job)) parsed->failed_jobs.insert(ids_of(job));
      if (dependency.kind() != Dependency::AFTER_SAME_TASK || !job.has_task()) continue;
      auto& on_task = parsed->on_tasks[{dependency.name(), job.task().index()}] = dependency;
      on_task.set_first_job(job.id());
      on_task.set_end_job(job.id() + 1);
      on_task.set_name(label_of(job));
    }
  }
  return parsed;
}

}  // namespace ramify::controller
