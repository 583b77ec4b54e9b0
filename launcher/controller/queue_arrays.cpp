// The part of Queue that splits and merges the records of an array's tasks.

#include <iterator>
#include <utility>
#include <vector>

#include "launcher/controller/queue.h"

namespace ramify::controller {
namespace {

bool may_share_record(const Job& job) {
  return job.is(proto::Job::PENDING) && job.record().has_task() && !job.run.offer &&
         !job.stays_apart && client::restart_count(job.record()) == 0;
}

}  // namespace

// If this id is amid the tasks of a record, it and the later ones get a record of their own.
void Queue::split_at(std::uint32_t id) {
  const Job* whole = record_with(JobId{id});
  if (!whole || whole->id() == JobId{id}) return;
  Job& front = at(whole->id());
  const bool was_ready = front.scheduling.waits_for_nodes;
  proto::Job later_tasks = narrowed_to(front.record(), {id, UINT32_MAX});
  unindex(front);
  front.set_tasks(narrowed_to(front.record(), {0, id}));
  index(front);
  Job& back = add(std::move(later_tasks));
  context_.changed_jobs.insert(back.id());
  for (Job* part : {&front, &back}) set_ready(*part, was_ready);
}

Job& Queue::split_off(JobId task) {
  split_at(number(task));
  split_at(number(task) + 1);
  return at(task);
}

Result<std::vector<JobId>> Queue::split_off(const RangeSet<JobId>& ids,
                                            const DependencySpec& depends_on) {
  std::vector<std::uint32_t> cuts;
  std::uint64_t bytes = 0;
  const auto add_cut = [&](std::uint32_t id) {
    const Job* job = record_with(JobId{id});
    if (!job || job->id() == JobId{id}) return;
    cuts.push_back(id);
    bytes += job->scheduling.bytes;
  };
  for (const Range range : ids.ranges()) {
    add_cut(range.first);
    add_cut(range.end);
  }
  for (const Job* job : records_with(ids)) {
    if (depends_on.arrays.empty() || !job->record().has_task()) continue;
    const auto parts = depends_on.divide(client::TaskIndexes(client::indexes_of(job->record())));
    if (!parts) return fail(parts.error());
    for (std::uint32_t id = job->record().id(); const client::IndexRange& part : *parts) {
      if (ids.contains(JobId{id})) add_cut(id);
      id += part.count;
    }
  }
  // One range of tasks can be cancelled even if the queue is full.
  if (const Status fits = check_room(cuts.size(), bytes); !fits && cuts.size() > 2)
    return fail(fits.error());
  for (const std::uint32_t id : cuts) split_at(id);
  std::vector<JobId> found;
  for (const Job* job : records_with(ids)) found.push_back(job->id());
  return found;
}

// Two records become one only if splitting that would give them back.
bool Queue::merge(Job& first, Job& second) {
  const proto::Job& front = first.record();
  const proto::Job& back = second.record();
  if (!may_share_record(first) || !may_share_record(second) || ids_of(front).end != back.id() ||
      front.task().first_job() != back.task().first_job() || front.held() != back.held())
    return false;
  const client::IndexRange indexes = client::indexes_of(front);
  const std::uint32_t stride = back.task().index() - indexes.last();
  if (indexes.count > 1 && indexes.stride != stride) return false;
  proto::Job both = front;
  both.mutable_task()->set_stride(stride);
  both = client::tasks_of(std::move(both), 0, indexes.count + client::task_count(back));
  if (dependencies_.count_alike(both) < client::task_count(both) ||
      narrowed_to(both, ids_of(back)).SerializeAsString() != back.SerializeAsString())
    return false;
  unindex(first);
  forget(second.id());
  first.set_tasks(std::move(both));
  index(first);
  return true;
}

bool Queue::merge_with_neighbour(Job& job) {
  const auto place = jobs_.find(job.id());
  if (place != jobs_.begin() && merge(std::prev(place)->second, job)) return true;
  return std::next(place) != jobs_.end() && merge(job, std::next(place)->second);
}

}  // namespace ramify::controller
