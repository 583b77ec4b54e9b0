#include "launcher/controller/queue.h"

#include <algorithm>

#include "base/size.h"

namespace ramify::controller {
namespace {

// A partition's PriorityTier outranks any job's own priority.
std::pair<std::int64_t, JobId> order_of(const Job& job, const Inventory& inventory) {
  const auto partition = inventory.partition(job.record().partition());
  const std::int64_t tier = partition ? (*partition)->priority_tier : 0;
  return {-((tier << 32U) + job.record().priority()), job.id()};
}

// The fields that a user can change in one task of an array, and that can make a task wait.
auto wait_fields(const proto::Job& task) {
  std::string dependencies;
  for (const Dependency& each : task.dependencies()) each.AppendToString(&dependencies);
  return std::tuple(task.not_before(), task.name(), task.request().SerializeAsString(),
                    dependencies);
}

}  // namespace

Result<Jobs> Queue::validate(const proto::Submission& submission,
                             const DependencySpec& depends_on) {
  proto::Job job = submission.job();
  if (const Status checked = check_texts(job); !checked) return fail(checked.error());
  sched::normalize_request(context_.inventory, *job.mutable_request(), reservations_.all());
  const auto resolved = resolve(job.request());
  if (!resolved) return fail(resolved.error());
  if (const Status admitted = sched::check_admission(**resolved); !admitted)
    return fail(admitted.error());

  // A job whose dependency is lost already is accepted, and cancelled like one that loses it later.
  // Otherwise a script's success would depend on how soon it submits.
  dependencies_.add_failures(depends_on.failed_jobs);
  depends_on.apply_to(job);

  const bool is_array = !submission.array().empty();
  const auto array = is_array ? parse_array(submission.array()) : ArraySpec{{0}};
  if (!array) return fail("--array: {}", array.error().message);
  if (const auto size = context_.inventory.settings().max_array_size;
      is_array && size && array->indexes.back() >= *size)
    return fail("--array: every index must be under MaxArraySize, which is {}", *size);
  if (is_array && !(*resolved)->components.empty())
    return fail("--array: a job with components cannot be an array. Submit it once for each task");
  if (jobs_.size() + array->indexes.size() > max_live_jobs)
    return fail("the queue holds at most {} jobs. Wait for some to end", max_live_jobs);
  if (array->indexes.size() * job.ByteSizeLong() > 256 * mebibyte)
    return fail("--array: the tasks' requests and dependencies are over 256 MiB together");

  job.set_id(next_id_);
  job.set_submitted(store_time(context_.now));
  job.set_partition((*resolved)->partition->name);
  job.set_time_limit_ms((*resolved)->time_limit.value_or(Duration()).count());
  for (int i = 0; const ResolvedRequest& component : (*resolved)->components)
    job.mutable_request()->mutable_components(i++)->set_partition(component.partition->name);
  if (!is_array) return std::vector{job};

  job.mutable_task()->set_first_job(next_id_);
  job.mutable_task()->set_end_job(next_id_ + static_cast<std::uint32_t>(array->indexes.size()));
  job.mutable_task()->set_throttle(array->throttle);
  // A task's limits are lower than another job's.
  if (const Status checked = check_texts(job); !checked) return fail(checked.error());
  Jobs tasks;
  for (const std::uint32_t task_index : array->indexes) {
    job.mutable_task()->set_index(task_index);
    depends_on.apply_to(tasks.emplace_back(job));
    job.set_id(job.id() + 1);
  }
  return tasks;
}

// Jobs are added in the order of their ids, so the last one may be a task of the same array.
Job& Queue::add(proto::Job record) {
  next_id_ = std::max(next_id_, client::id_after(record));
  const std::uint32_t array = record.task().first_job();
  const proto::Job& last = jobs_.empty() ? record : jobs_.rbegin()->second.record();
  if (array != 0 && last.task().first_job() == array && wait_fields(last) != wait_fields(record))
    uneven_arrays_.insert(array);
  const JobId id{record.id()};
  Job& job = jobs_.try_emplace(id, std::move(record), context_).first->second;
  index(job);
  return job;
}

Job& Queue::add_again(proto::Job record) {
  const JobId id{record.id()};
  if (const Job* old = find(id)) unindex(*old);
  jobs_.erase(id);
  if (record.has_task()) uneven_arrays_.insert(record.task().first_job());
  context_.changed_jobs.insert(id);
  dependencies_.await(record);
  return add(std::move(record));
}

// Searches the jobs that `depends_on` names, and those that they wait for in turn.
Status Queue::check_for_cycle(const Job& job, const DependencySpec& depends_on) const {
  proto::Job changed;
  *changed.mutable_task() = job.record().task();
  depends_on.apply_to(changed);
  std::set<std::pair<std::uint32_t, std::uint32_t>> seen;
  for (std::vector<const proto::Job*> open{&changed}; !open.empty();) {
    const proto::Job& waiting = *open.back();
    open.pop_back();
    for (const Dependency& each : waiting.dependencies()) {
      if (!seen.emplace(each.first_job(), each.end_job()).second) continue;
      const auto end = jobs_.lower_bound(JobId{each.end_job()});
      for (auto other = jobs_.lower_bound(JobId{each.first_job()}); other != end; ++other) {
        if (other->first == job.id())
          return fail(ErrorCode::bad_dependency, "job {} would then wait for itself",
                      label_of(job.record()));
        if (other->second.is(proto::Job::PENDING)) open.push_back(&other->second.record());
      }
    }
  }
  return {};
}

void Queue::modify(Job& job, const std::function<void()>& change) {
  const std::uint32_t array = job.record().task().first_job();
  const bool is_even = array != 0 && !uneven_arrays_.contains(array);
  const auto before = is_even ? std::optional(wait_fields(job.record())) : std::nullopt;
  unindex(job);
  change();
  if (before && *before != wait_fields(job.record())) uneven_arrays_.insert(array);
  index(job);
}

void Queue::unindex(const Job& job) {
  dependencies_.remove(job.record());
  unheld_.erase(order_of(job, context_.inventory));
  offered_.erase(job.id());
  running_.erase(job.id());
}

void Queue::index(Job& job) {
  const proto::Job& record = job.record();
  dependencies_.add(record);
  if (!job.is(proto::Job::PENDING)) {
    job.scheduling = {};
    if (!job.is(proto::Job::ENDED)) running_.insert(job.id());
    return;
  }
  if (job.run.offer) {
    offered_.insert(job.id());
    return;
  }
  if (!record.held()) unheld_.emplace(order_of(job, context_.inventory), &job);
  if (job.is_early()) begin_times_.insert(load_time(record.not_before()));
  const auto resolved = resolve(record.request());
  job.scheduling = {resolved.value_or(nullptr), resolved ? "" : resolved.error().message};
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

Time Queue::next_begin_time() {
  begin_times_.erase(begin_times_.begin(), begin_times_.upper_bound(context_.now));
  return begin_times_.empty() ? never : *begin_times_.begin();
}

const Job* Queue::find(JobId id) const {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : &found->second;
}

void Queue::describe(sched::SchedulerInput& input, std::size_t max_tasks) const {
  const auto room_in = [&](const proto::Job::ArrayTask& task) -> std::uint32_t& {
    return input.throttles.try_emplace(JobId{task.first_job()}, task.throttle()).first->second;
  };
  const auto add_running = [&](const Job& job, Time end) {
    input.running.push_back({job.id(), &job.run.placement, end});
    // After an update, more tasks may be running than the throttle allows.
    const proto::Job::ArrayTask& task = job.record().task();
    if (task.throttle() > 0 && room_in(task) > 0) --room_in(task);
  };
  for (const JobId id : running_) {
    const Job& job = jobs_.at(id);
    add_running(job, job.is(proto::Job::ENDING) ? input.now : load_time(job.record().deadline()));
  }
  for (const JobId id : offered_) add_running(jobs_.at(id), jobs_.at(id).run.offer->deadline);
  for (auto next = unheld_.begin(); next != unheld_.end();) {
    const auto& [order, first] = *next;
    const proto::Job::ArrayTask& task = first->record().task();
    const auto end = first->record().has_task()
                         ? unheld_.lower_bound({order.first, JobId{task.end_job()}})
                         : std::next(next);
    if (task.throttle() > 0) room_in(task);
    for (std::size_t count = 0; next != end && count < max_tasks; ++next) {
      const Job& job = *next->second;
      const auto& [request, unschedulable_reason, plan] = job.scheduling;
      if (request && !job.is_early() && dependencies_.are_met(job.record())) {
        ++count;
        input.queue.push_back({job.id(), request.get(), job.record().priority(),
                               JobId{task.first_job()}, plan ? &*plan : nullptr});
      } else if (!uneven_arrays_.contains(task.first_job())) {
        break;
      }
    }
    next = end;
  }
}

}  // namespace ramify::controller
