// The part of Queue that decides whether it takes a job, or a job's new dependencies.

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "launcher/controller/queue.h"

namespace ramify::controller {
namespace {

constexpr std::uint64_t max_array_bytes = 8192 * mebibyte;

// A task gets a copy of its array's record when it starts, and the history keeps that.
Status check_copies(std::uint64_t tasks, std::uint64_t bytes_each, const Inventory& inventory) {
  std::uint64_t cpus = 0;
  for (const NodeId node : inventory.all()) cpus += inventory[node].cpus();
  if (tasks * bytes_each <= max_array_bytes && std::min(tasks, cpus) * bytes_each <= max_live_bytes)
    return {};
  return fail(
      "--array: each task that runs keeps a copy of {} of options, file names and dependencies. "
      "The copies may take {} at a time, and {} in all. Shorten those, or submit fewer tasks",
      format_size(bytes_each), format_size(max_live_bytes), format_size(max_array_bytes));
}

}  // namespace

Status Queue::check_room(std::size_t records, std::uint64_t bytes) const {
  if (records > 0 && jobs_.size() + records > max_live_jobs) {
    return fail("the queue holds at most {} jobs and ranges of tasks. Wait for some to end",
                max_live_jobs);
  }
  if (bytes == 0 || bytes_ + bytes <= max_live_bytes) return {};
  return fail(
      "the options, comments and dependencies of the jobs in the queue may take at most {}. Wait "
      "for some to end",
      format_size(max_live_bytes));
}

Result<Jobs> Queue::validate(const proto::Submission& submission,
                             const DependencySpec& depends_on) {
  proto::Job job = submission.job();
  const bool is_array = !submission.array().empty();
  if (is_array) job.mutable_task()->set_first_job(next_id_);
  if (const Status checked = check_texts(job); !checked) return fail(checked.error());
  sched::normalize_request(context_.inventory, *job.mutable_request(), reservations_.all());
  const auto resolved = resolve(job.request());
  if (!resolved) return fail(resolved.error());
  if (const Status admitted = sched::check_admission(**resolved); !admitted)
    return fail(admitted.error());
  if (is_array && !(*resolved)->components.empty())
    return fail("--array: a job with components cannot be an array. Submit it once for each task");

  job.set_id(next_id_);
  job.set_submitted(store_time(context_.now));
  job.set_partition((*resolved)->partition->name);
  job.set_time_limit_ms((*resolved)->time_limit.value_or(Duration()).count());
  for (int i = 0; const ResolvedRequest& component : (*resolved)->components)
    job.mutable_request()->mutable_components(i++)->set_partition(component.partition->name);
  depends_on.apply_to(job);
  if (const Status fits = check_room(1, job.ByteSizeLong()); !fits) return fail(fits.error());
  Result<Jobs> jobs = is_array ? make_tasks(job, submission.array(), depends_on) : Jobs{job};
  if (!jobs) return jobs;
  if (client::id_after(jobs->back()) > max_job_id) {
    return fail("the ids of jobs end at {}, and too few are left. Use a new --state directory",
                max_job_id);
  }
  // A job whose dependency is lost already is accepted, and cancelled like one that loses it later.
  // Otherwise a script's success would depend on how soon it submits.
  dependencies_.add_failures(depends_on.failed_jobs);
  return jobs;
}

Result<Jobs> Queue::make_tasks(proto::Job job, std::string_view array,
                               const DependencySpec& depends_on) const {
  if (!job.is_batch()) return fail("--array: only a job with a script can be an array");
  const auto spec = parse_array(array);
  if (!spec) return fail("--array: {}", spec.error().message);
  if (const auto size = context_.inventory.settings().max_array_size;
      size && spec->indexes.back() >= *size)
    return fail("--array: every index must be under MaxArraySize, which is {}", *size);
  const auto parts = depends_on.divide(spec->indexes);
  if (!parts) return fail(parts.error());
  const std::uint64_t bytes = job.ByteSizeLong();
  const Status fits = check_copies(spec->indexes.size(), bytes, context_.inventory).and_then([&] {
    return check_room(parts->size(), parts->size() * bytes);
  });
  if (!fits) return fail(fits.error());

  proto::Job::ArrayTask& task = *job.mutable_task();
  task.set_end_job(job.id() + spec->indexes.size());
  task.set_throttle(spec->throttle);
  Jobs records;
  for (const client::IndexRange& part : *parts) {
    task.set_index(part.first);
    task.set_following(part.count - 1);
    task.set_stride(part.count > 1 ? part.stride : 0);
    depends_on.apply_to(records.emplace_back(job));
    job.set_id(job.id() + part.count);
  }
  return records;
}

// Searches the jobs that `depends_on` names, and those that they wait for in turn.
Status Queue::check_for_cycle(const Job& job, const DependencySpec& depends_on) const {
  std::set<std::pair<std::uint32_t, std::uint32_t>> seen;
  std::vector<Range> open;
  const auto add_awaited = [&](const proto::Job& waiting) {
    for (const Dependency& each : waiting.dependencies()) {
      if (seen.emplace(each.first_job(), each.end_job()).second)
        open.push_back({each.first_job(), each.end_job()});
    }
  };
  proto::Job changed;
  if (job.record().has_task()) *changed.mutable_task() = job.record().task();
  depends_on.apply_to(changed);
  for (add_awaited(changed); !open.empty();) {
    const Range ids = open.back();
    open.pop_back();
    for (const Job* other : records_with(RangeSet<JobId>(ids))) {
      if (other == &job) {
        return fail(ErrorCode::bad_dependency, "job {} would then wait for itself",
                    label_of(narrowed_to(job.record(), ids)));
      }
      if (other->is(proto::Job::PENDING)) add_awaited(narrowed_to(other->record(), ids));
    }
  }
  return {};
}

}  // namespace ramify::controller
