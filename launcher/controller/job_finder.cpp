#include "launcher/controller/job_finder.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "base/text.h"
#include "launcher/controller/history.h"
#include "sched/components.h"

namespace ramify::controller {
namespace {

bool names_job(const JobSelection& selection, std::uint32_t id) {
  const std::string plain = std::to_string(id);
  return std::ranges::any_of(
      selection.jobs(), [&](const auto& name) { return name == plain || name == plain + "+0"; });
}

}  // namespace

const proto::Job* JobFinder::first_live_in(Range ids) const {
  auto live = queue_.jobs().upper_bound(JobId{ids.first});
  if (live != queue_.jobs().begin() && ids_of(std::prev(live)->second.record()).end > ids.first)
    --live;
  const bool is_found =
      !ids.empty() && live != queue_.jobs().end() && number(live->first) < ids.end;
  return is_found ? &live->second.record() : nullptr;
}

// The queue's record of a job is newer than the stored one.
Jobs JobFinder::read(std::uint32_t first, std::uint32_t end, std::size_t max_records) const {
  Jobs found;
  while (first < end && found.size() < max_records) {
    const proto::Job* live = first_live_in({first, end});
    if (const std::uint32_t until = live ? live->id() : end; first < until) {
      std::ranges::move(database_.jobs(first, until, max_records - found.size()),
                        std::back_inserter(found));
    }
    if (!live || found.size() == max_records) break;
    found.push_back(narrowed_to(*live, {first, end}));
    first = ids_of(*live).end;
  }
  return found;
}

std::optional<proto::Job> JobFinder::first_in(Range ids) const {
  Jobs found = read(ids.first, ids.end, 1);
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

// Each id raises the index by at least one. So the first task sets a bound, at which the wanted one
// is if the indexes have no gaps. Otherwise this is a binary search.
std::optional<std::uint32_t> JobFinder::find_task(Range ids, std::uint32_t index) const {
  for (int probes = 0; !ids.empty(); ++probes) {
    std::uint32_t probe = probes == 0 ? ids.first : ids.end - 1;
    if (probes > 1) probe = std::midpoint(ids.first, ids.end);
    const auto job = first_in({probe, ids.end});
    if (!job || job->task().index() > index) {
      ids.end = probe;
      continue;
    }
    const std::uint32_t distance = index - job->task().index();
    const std::uint32_t stride = std::max(job->task().stride(), 1U);
    if (distance % stride == 0 && distance / stride < client::task_count(*job))
      return job->id() + distance / stride;
    ids.first = ids_of(*job).end;
    if (distance < ids.end - job->id()) ids.end = job->id() + distance + 1;
  }
  return std::nullopt;
}

std::optional<std::uint32_t> JobFinder::owner_of(std::string_view name) const {
  const std::uint32_t id = client::id_of_component(name).value_or(queue_.next_id());
  if (id >= queue_.next_id() || !read(id, id + 1).empty()) return std::nullopt;
  const Jobs before = read(id - std::min<std::uint32_t>(id, sched::max_components), id);
  if (before.empty() || client::id_after(before.back()) <= id) return std::nullopt;
  return before.back().id();
}

Result<Range> JobFinder::ids_named(std::string_view name) const {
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

  // An array is pruned from its first task on, and may have some left.
  const auto first = first_in({*id, queue_.next_id()});
  const bool is_array = first && first->has_task() && first->task().first_job() == *id;
  const bool has_record = first && first->id() == *id;
  if (is_array && !index) return Range{first->id(), first->task().end_job()};
  if (has_record && !index) return Range{*id, *id + 1};
  if (const auto task = is_array ? find_task({*id, first->task().end_job()}, *index) : std::nullopt)
    return Range{*task, *task + 1};
  if (was_pruned(name))
    return fail(ErrorCode::unknown_job, "job {} has been pruned from the history", name);
  return fail(ErrorCode::unknown_job, "there is no job {}. 'ramify jobs --all' lists them", name);
}

// Only if the indexes have gaps must all rows be read.
client::TaskIndexes JobFinder::indexes_in(Range tasks) const {
  constexpr std::size_t records_at_once = 1000;
  const std::uint32_t lowest = first_in(tasks).value().task().index();
  const auto last = first_in({tasks.end - 1, tasks.end});
  if (last && last->task().index() - lowest == tasks.size() - 1)
    return client::TaskIndexes({lowest, tasks.size()});
  client::TaskIndexes indexes;
  for (Jobs some; !(some = read(tasks.first, tasks.end, records_at_once)).empty();) {
    for (const proto::Job& job : some) indexes.add(client::indexes_of(job));
    tasks.first = ids_of(some.back()).end;
  }
  return indexes;
}

Result<std::vector<Range>> JobFinder::ranges_named(std::string_view name) const {
  const std::size_t list = name.find("_[");
  const auto ids = ids_named(name.substr(0, list));
  if (!ids) return fail(ids.error());
  if (list == npos) return std::vector{*ids};
  const auto wanted = parse_array(name.substr(list + 1));
  if (!wanted) return fail("job {}: {}", quote(name), wanted.error().message);
  const bool is_array = name.find('_') == list && first_in(*ids).value().has_task();
  Range tasks = *ids;
  std::vector<Range> ranges;
  if (is_array) {
    // scancel may give a name for each record of the array, so none may cost a read of them all.
    tasks.first = find_task(tasks, wanted->indexes.front()).value_or(tasks.first);
    tasks.end = find_task(tasks, wanted->indexes.back()).value_or(tasks.end - 1) + 1;
    ranges = indexes_in(tasks).positions_of(wanted->indexes);
  }
  if (ranges.empty())
    return fail(ErrorCode::unknown_job, "there is no job {}. 'ramify jobs --all' lists them",
                printable(name));
  if (ranges.size() > max_task_ranges) {
    return fail(
        "{} scatters the tasks, and a name may mean at most {} ranges of neighbours. Name fewer at "
        "a time",
        quote(name), max_task_ranges);
  }
  for (Range& range : ranges) range = {tasks.first + range.first, tasks.first + range.end};
  return ranges;
}

Result<std::vector<Range>> JobFinder::ranges_named(const JobSelection& selection) const {
  std::vector<Range> ranges;
  for (const std::string& name : selection.jobs()) {
    const auto named = ranges_named(name);
    // A component's id is not unknown, and does no harm beside the id of its job.
    const auto owner = named ? std::nullopt : owner_of(name);
    const bool is_unknown = !named && named.error().code == ErrorCode::unknown_job;
    if (owner ? names_job(selection, *owner) : is_unknown && selection.skips_unknown()) continue;
    if (!named) return fail(named.error());
    ranges.insert(ranges.end(), named->begin(), named->end());
    if (ranges.size() > max_live_jobs)
      return fail("the names mean over {} ranges of jobs. Name fewer at a time", max_live_jobs);
  }
  return ranges;
}

Result<RangeSet<JobId>> JobFinder::ids_named(const JobSelection& selection) const {
  auto ranges = ranges_named(selection);
  if (!ranges) return fail(ranges.error());
  std::ranges::sort(*ranges, {}, &Range::first);
  RangeSet<JobId> ids;
  for (const Range range : *ranges) ids.insert(range);
  if (!selection.jobs().empty()) return ids;
  for (const auto& [id, job] : queue_.jobs()) {
    if (label_of(job.record()) != selection.own_job()) ids.insert(ids_of(job.record()));
  }
  return ids;
}

Result<proto::Job> JobFinder::find_one(std::string_view name) const {
  const auto ids = ids_named(name);
  if (!ids) return fail(ids.error());
  proto::Job first = first_in(*ids).value();
  if (ids->size() == 1) return first;
  return fail("job {} is an array. Name one of its tasks, such as {}", name, label_of(first));
}

// Every id below the next has been given out.
bool JobFinder::was_pruned(std::string_view name) const {
  const std::size_t bar = std::min(name.find('_'), name.size());
  const std::uint32_t id = client::id_of_component(name.substr(0, bar)).value_or(0);
  if (id == 0 || id >= queue_.next_id() || owner_of(name.substr(0, bar))) return false;
  const auto first = first_in({id, queue_.next_id()});
  if (first && first->id() == id) return false;
  if (!first || first->task().first_job() != id || bar == name.size()) return true;
  return parse_number<std::uint32_t>(name.substr(bar + 1)) < first->task().index();
}

JobSelection JobFinder::with_whole_jobs(JobSelection selection) const {
  for (int i = 0; i < selection.jobs_size(); ++i) {
    const auto owner = owner_of(selection.jobs(i));
    if (owner && !names_job(selection, *owner)) selection.add_jobs(std::to_string(*owner));
  }
  return selection;
}

RangeSet<JobId> JobFinder::failures_among(Range ids) const {
  RangeSet<JobId> failed = stored_failures(database_.sql(), ids);
  while (const proto::Job* live = first_live_in(ids)) {
    const Range its{std::max(live->id(), ids.first), std::min(ids_of(*live).end, ids.end)};
    has_failed(*live) ? failed.insert(its) : failed.erase(its);
    ids.first = its.end;
  }
  return failed;
}

Result<DependencySpec> JobFinder::resolve_dependencies(std::string_view text) const {
  auto parsed = parse_dependencies(text);
  if (!parsed) return parsed;
  for (Dependency& dependency : parsed->list) {
    if (dependency.kind() == Dependency::SINGLETON) continue;
    const auto owner = owner_of(dependency.name());
    const auto ids = ids_named(owner ? std::to_string(*owner) : dependency.name());
    if (!ids) return fail(ErrorCode::bad_dependency, "--dependency: {}", ids.error().message);
    dependency.set_first_job(ids->first);
    dependency.set_end_job(ids->end);
    parsed->failed_jobs |= failures_among(*ids);
    const bool is_by_task = dependency.kind() == Dependency::AFTER_SAME_TASK &&
                            dependency.name().find('_') == npos &&
                            first_in(*ids).value().has_task();
    if (is_by_task) parsed->arrays[dependency.name()] = indexes_in(*ids);
  }
  return parsed;
}

}  // namespace ramify::controller
