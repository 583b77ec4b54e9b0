#include "launcher/controller/queue.h"

#include <algorithm>

#include "base/size.h"

namespace ramify::controller {
namespace {

std::pair<std::int64_t, JobId> order_of(const Job& job) {
  return {-std::int64_t{job.record().priority()}, job.id()};
}

// The fields that a user can change in one task of an array, and that can make a task wait.
auto wait_fields(const proto::Job& task) {
  return std::tuple(task.not_before(), task.name(), task.request().time_limit_ms());
}

bool is_by_task(const Dependency& dependency) {
  return dependency.kind() == Dependency::AFTER_SAME_TASK;
}

}  // namespace

Result<Jobs> Queue::validate(const proto::Submission& submission,
                             const DependencySpec& depends_on) {
  proto::Job job = submission.job();
  if (job.name().size() > max_job_name)
    return fail("--name: a name has at most {} bytes", max_job_name);
  sched::normalize_request(context_.inventory, *job.mutable_request(), reservations_.all());
  const auto resolved = resolve(job.request());
  if (!resolved) return fail(resolved.error());

  // With aftercorr, a failure rules out only the corresponding task, and so not the submission.
  dependencies_.add_failures(depends_on.failed_jobs);
  job.set_needs_one_dependency(depends_on.one_is_enough);
  for (const Dependency& each : depends_on.list)
    *job.add_dependencies() = is_by_task(each) ? Dependency() : each;
  if (const Dependency* broken = dependencies_.find_broken(job)) {
    return fail("this can never run: job {} has ended in a way that rules out {}", broken->name(),
                format_dependency(*broken));
  }
  std::ranges::copy(depends_on.list, job.mutable_dependencies()->begin());

  const bool is_array = !submission.array().empty();
  const auto array = is_array ? parse_array(submission.array()) : ArraySpec{{0}};
  if (!array) return fail("--array: {}", array.error().message);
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
  Jobs tasks;
  for (const std::uint32_t task_index : array->indexes) {
    job.mutable_task()->set_index(task_index);
    // As in Slurm, a task whose index the other array lacks waits for the whole of that array.
    for (Dependency& each : *tasks.emplace_back(job).mutable_dependencies()) {
      const auto on_task = depends_on.on_tasks.find({each.name(), task_index});
      if (is_by_task(each) && on_task != depends_on.on_tasks.end()) each = on_task->second;
    }
    job.set_id(job.id() + 1);
  }
  return tasks;
}

// Jobs are added in the order of their ids, so the last one may be a task of the same array.
Job& Queue::add(proto::Job record) {
  next_id_ = std::max(next_id_, client::id_after(record));
  const std::uint32_t array = record.task().first_job();
  const proto::Job& last = jobs_.empty() ? record : jobs_.rbegin()->second.record();
  if (std::ranges::any_of(record.dependencies(), is_by_task) ||
      (last.task().first_job() == array && wait_fields(last) != wait_fields(record)))
    uneven_arrays_.insert(array);
  const JobId id{record.id()};
  Job& job = jobs_.try_emplace(id, std::move(record), context_).first->second;
  index(job);
  return job;
}

void Queue::modify(Job& job, const std::function<void()>& change) {
  const auto before = wait_fields(job.record());
  dependencies_.remove(job.record());
  unheld_.erase(order_of(job));
  running_.erase(job.id());
  change();
  if (before != wait_fields(job.record())) uneven_arrays_.insert(job.record().task().first_job());
  index(job);
}

void Queue::index(Job& job) {
  const proto::Job& record = job.record();
  dependencies_.add(record);
  if (!job.is(proto::Job::PENDING)) {
    job.scheduling = {};
    if (!job.is(proto::Job::ENDED)) running_.insert(job.id());
    return;
  }
  if (!record.held()) unheld_.emplace(order_of(job), &job);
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
  for (const JobId id : running_) {
    const Job& job = jobs_.at(id);
    const Time end = job.is(proto::Job::ENDING) ? input.now : load_time(job.record().deadline());
    input.running.push_back({id, &job.run.placement, end});
    // After an update, more tasks may be running than the throttle allows.
    const proto::Job::ArrayTask& task = job.record().task();
    if (task.throttle() > 0 && room_in(task) > 0) --room_in(task);
  }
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
