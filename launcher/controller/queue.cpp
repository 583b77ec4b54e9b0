#include "launcher/controller/queue.h"

#include <numeric>

#include "base/text.h"
#include "launcher/controller/submission.h"
#include "sched/components.h"

namespace ramify::controller {
namespace {

std::pair<std::int64_t, JobId> order_of(const Job& job) {
  return {-std::int64_t{job.record.priority()}, job.id()};
}

// Whether it may have to wait while the later tasks of its array need not.
bool waits_alone(const proto::Job& task) {
  return task.restarts() > 0 ||
         std::ranges::count(task.dependencies(), proto::Dependency::AFTER_SAME_TASK,
                            &proto::Dependency::kind) > 0;
}

}  // namespace

Queue::Queue(const sched::Inventory& inventory, std::uint32_t next_id, Archive archive)
    : inventory_(inventory), next_id_(next_id), archive_(std::move(archive)) {}

Result<std::vector<proto::Job>> Queue::validate(const proto::Submission& submission,
                                                Reservations reservations, Time now) {
  Job job{submission.job()};
  if (job.record.name().size() > max_job_name)
    return fail("--name: a name has at most {} bytes", max_job_name);
  sched::normalize_request(inventory_, *job.record.mutable_request(), reservations);
  const auto resolved_request = resolve(job.record.request(), reservations);
  if (!resolved_request) return fail(resolved_request.error());
  if (Status resolved = resolve_dependencies(submission.dependencies(), job); !resolved)
    return fail(resolved.error());
  const auto array = submission.array().empty() ? ArraySpec{{0}} : parse_array(submission.array());
  if (!array) return fail(array.error());
  if (!submission.array().empty() && !(*resolved_request)->components.empty())
    return fail("--array: a job with components cannot be an array. Submit it once for each task");
  if (jobs_.size() + array->indexes.size() > max_live_jobs) {
    return fail("the queue holds at most {} jobs. Wait for some to end", max_live_jobs);
  }
  if (array->indexes.size() * job.record.ByteSizeLong() > std::size_t{256} << 20U) {
    return fail("--array: the tasks' requests and dependencies are over 256 MiB together");
  }

  job.record.set_submitted(client::store_time(now));
  job.record.set_partition((*resolved_request)->partition->name);
  job.record.set_time_limit_ms((*resolved_request)->time_limit.value_or(Duration()).count());
  for (int i = 0; const sched::ResolvedRequest& component : (*resolved_request)->components)
    job.record.mutable_request()->mutable_components(i++)->set_partition(component.partition->name);
  std::vector<proto::Job> drafts;
  for (const std::uint32_t index : array->indexes) {
    proto::Job& draft = drafts.emplace_back(job.record);
    draft.set_id(next_id_ + static_cast<std::uint32_t>(drafts.size()) - 1);
    if (submission.array().empty()) break;
    proto::Job::ArrayTask& task = *draft.mutable_task();
    task.set_first_job(next_id_);
    task.set_end_job(next_id_ + static_cast<std::uint32_t>(array->indexes.size()));
    task.set_index(index);
    task.set_throttle(array->throttle);
  }
  if (!submission.array().empty()) pair_tasks(drafts);
  return drafts;
}

Job& Queue::add(proto::Job record, Reservations reservations) {
  next_id_ = std::max(next_id_, client::id_after(record));
  const JobId id{record.id()};
  Job& job = jobs_.try_emplace(id, Job{std::move(record)}).first->second;
  by_name_[job.record.name()].insert(id);
  if (job.is(proto::Job::PENDING)) {
    mark_pending(job, reservations);
  } else {
    running_.insert(id);
  }
  return job;
}

void Queue::set_held(Job& job, bool held) {
  job.record.set_held(held);
  if (held) {
    unheld_.erase(order_of(job));
  } else {
    unheld_.emplace(order_of(job), &job);
  }
}

void Queue::mark_pending(Job& job, Reservations reservations) {
  running_.erase(job.id());
  set_held(job, job.record.held());
  if (job.record.not_before() != 0) begin_times_.insert(client::load_time(job.record.not_before()));
  const auto resolved_request = resolve(job.record.request(), reservations);
  job.resolved_request = resolved_request.value_or(nullptr);
  if (!resolved_request) job.unschedulable_reason = resolved_request.error().message;
  for (const auto& dependency : job.record.dependencies())
    job.dependency_counts.push_back(counts_of(dependency));
}

// A reservation may be deleted and made anew, so a demand that names one is shared only while some
// job has it.
Result<std::shared_ptr<const sched::ResolvedRequest>> Queue::resolve(const sched::Request& request,
                                                                     Reservations reservations) {
  const std::string key = request.SerializeAsString();
  const auto known = resolved_requests_.find(key);
  if (known != resolved_requests_.end() &&
      (request.reservation().empty() || known->second.use_count() > 1))
    return known->second;
  if (resolved_requests_.size() > 2 * jobs_.size() + 16) {
    std::erase_if(resolved_requests_,
                  [](const auto& entry) { return entry.second.use_count() == 1; });
  }
  return sched::resolve_request(inventory_, request, reservations)
      .map([&](sched::ResolvedRequest resolved_request) {
        return resolved_requests_[key] =
                   std::make_shared<const sched::ResolvedRequest>(std::move(resolved_request));
      });
}

void Queue::mark_started(Job& job) {
  unheld_.erase(order_of(job));
  running_.insert(job.id());
  job.resolved_request.reset();
  job.plan.reset();
  job.dependency_counts.clear();
}

void Queue::replace(Job& job, proto::Job record, Reservations reservations) {
  drop_name(job);
  unheld_.erase(order_of(job));
  by_name_[record.name()].insert(job.id());
  if (record.state() != proto::Job::PENDING) {
    job.record = std::move(record);
    return;
  }
  job = Job{std::move(record)};
  mark_pending(job, reservations);
}

void Queue::drop_name(const Job& job) {
  const std::string& name = job.record.name();
  by_name_[name].erase(job.id());
  if (by_name_[name].empty()) by_name_.erase(name);
}

bool Queue::mark_ended(Job& job) {
  mark_started(job);
  running_.erase(job.id());
  drop_name(job);
  return count_ended(job);
}

Time Queue::next_begin_time(Time now) {
  begin_times_.erase(begin_times_.begin(), begin_times_.upper_bound(now));
  return begin_times_.empty() ? never : *begin_times_.begin();
}

Job* Queue::find(JobId id) {
  const auto found = jobs_.find(id);
  return found == jobs_.end() ? nullptr : &found->second;
}

std::vector<proto::Job> Queue::look_up(std::uint32_t first, std::uint32_t end) const {
  if (const auto live = jobs_.find(JobId{first}); live != jobs_.end() && end == first + 1)
    return {live->second.record};
  std::vector<proto::Job> found = first < end ? archive_(first, end) : std::vector<proto::Job>();
  for (proto::Job& job : found) {
    if (const auto live = jobs_.find(JobId{job.id()}); live != jobs_.end())
      job = live->second.record;
  }
  return found;
}

// Indexes rise with ids, and a large array would take long to read whole.
std::vector<proto::Job> Queue::look_up_task(std::uint32_t first, std::uint32_t end,
                                            std::uint32_t index) const {
  while (first < end) {
    const std::uint32_t middle = std::midpoint(first, end);
    std::vector<proto::Job> task = look_up(middle, middle + 1);
    if (task.empty() || task.front().task().index() == index) return task;
    task.front().task().index() < index ? first = middle + 1 : end = middle;
  }
  return {};
}

Result<std::vector<proto::Job>> Queue::select(std::string_view name) const {
  if (const auto owner = owner_of(name)) {
    return fail("{} is a component of job {}, and those go only together. Name the whole job", name,
                *owner);
  }
  if (name.ends_with("+0")) name.remove_suffix(2);
  const std::size_t bar = name.find('_');
  const auto id = parse_number<std::uint32_t>(name.substr(0, bar));
  const auto index = bar == npos ? std::nullopt : parse_number<std::uint32_t>(name.substr(bar + 1));
  if (!id || (bar != npos && !index))
    return fail("{} is not a job's id, such as 17 or 17_3", quote(name));

  std::vector<proto::Job> found = look_up(*id, *id + 1);
  if (!found.empty() && found.front().task().first_job() == *id) {
    const std::uint32_t end = found.front().task().end_job();
    found = index ? look_up_task(*id, end, *index) : look_up(*id, end);
  } else if (index) {
    found.clear();
  }
  if (found.empty()) return fail("there is no job {}. 'ramify jobs --all' lists them", name);
  return found;
}

Result<proto::Job> Queue::select_one(std::string_view name) const {
  return select(name).and_then([&](std::vector<proto::Job> found) -> Result<proto::Job> {
    if (found.size() == 1) return std::move(found.front());
    return fail("job {} is an array. Name one of its tasks, such as {}", name,
                client::label_of(found.front()));
  });
}

std::optional<std::uint32_t> Queue::owner_of(std::string_view name) const {
  const std::uint32_t id = client::id_of_component(name).value_or(next_id_);
  if (id >= next_id_ || !look_up(id, id + 1).empty()) return std::nullopt;
  const auto before = look_up(id - std::min<std::uint32_t>(id, sched::max_components), id);
  if (before.empty() || client::id_after(before.back()) <= id) return std::nullopt;
  return before.back().id();
}

std::vector<proto::Job> Queue::with_history(std::uint32_t latest) const {
  const std::uint32_t first = next_id_ - std::min(next_id_, latest);
  std::vector<proto::Job> all;
  for (auto older = jobs_.begin(); older != jobs_.lower_bound(JobId{first}); ++older)
    all.push_back(older->second.record);
  std::ranges::move(look_up(first, next_id_), std::back_inserter(all));
  return all;
}

void Queue::describe(sched::SchedulerInput& input, std::size_t max_tasks) const {
  const auto throttle_of = [&](const proto::Job::ArrayTask& task) -> std::uint32_t& {
    return input.throttles.try_emplace(JobId{task.first_job()}, task.throttle()).first->second;
  };
  for (const JobId id : running_) {
    const Job& job = jobs_.at(id);
    const Time end =
        job.is(proto::Job::ENDING) ? input.now : client::load_time(job.record.deadline());
    input.running.push_back({id, &job.placement, end});
    if (job.record.task().throttle() > 0) --throttle_of(job.record.task());
  }
  for (auto next = unheld_.begin(); next != unheld_.end();) {
    const auto& [order, first] = *next;
    const proto::Job::ArrayTask& task = first->record.task();
    const auto end = first->record.has_task()
                         ? unheld_.lower_bound({order.first, JobId{task.end_job()}})
                         : std::next(next);
    if (task.throttle() > 0) throttle_of(task);
    for (std::size_t count = 0; next != end && count < max_tasks; ++next) {
      const Job& job = *next->second;
      if (!job.resolved_request || !dependencies_met(job) || job.is_early(input.now)) {
        if (waits_alone(job.record)) continue;
        break;
      }
      ++count;
      input.queue.push_back({job.id(), job.resolved_request.get(), job.record.priority(),
                             JobId{task.first_job()}, job.plan ? &*job.plan : nullptr});
    }
    next = end;
  }
}

}  // namespace ramify::controller
