#include "launcher/controller/dry_run_pass.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "launcher/controller/queue_pass.h"

namespace ramify::controller {
namespace {

const Job* find_ready(const JobManager& manager, const proto::Job& job) {
  const Job* live = is_pending(job) ? manager.queue().record_with(JobId{job.id()}) : nullptr;
  return live && live->scheduling.waits_for_nodes ? live : nullptr;
}

}  // namespace

DryRunPass::DryRunPass(const JobManager& manager, std::span<const proto::Job> asked) {
  std::multimap<QueueOrder, const proto::Job*> ready;
  for (const proto::Job& job : asked) {
    if (find_ready(manager, job)) ready.emplace(order_of(job, manager.inventory()), &job);
  }
  if (ready.empty()) return;
  QueuePass pass(manager.queue(), manager.input(), sched::PassMode::with_reasons);
  for (const auto& [order, job] : ready) {
    // Once a task has no start, the later ones get the same decision.
    for (std::uint32_t each = job->id(); each < ids_of(*job).end; ++each) {
      const JobId id{each};
      while (const auto next = pass.next({order.rank, id}))
        decisions_[next->id] = pass.decide(*next);
      if (!decisions_.contains(id))
        decisions_[id] = pass.decide(pass.task_of(*find_ready(manager, *job), id));
      if (decisions_[id].start == never) break;
    }
  }
}

const sched::Decision* DryRunPass::decision_on(const proto::Job& part) const {
  const auto found = decisions_.find(JobId{part.id()});
  return found == decisions_.end() ? nullptr : &found->second;
}

Jobs DryRunPass::divide(const proto::Job& job) const {
  Jobs parts;
  for (Range ids = ids_of(job); !ids.empty(); ids.first = ids_of(parts.back()).end) {
    const auto found = decisions_.find(JobId{ids.first});
    const bool has_start = found != decisions_.end() && found->second.start != never;
    parts.push_back(narrowed_to(job, {ids.first, has_start ? ids.first + 1 : ids.end}));
  }
  return parts;
}

// A suggestion supposes that the job is submitted anew, behind all others of its priority. So the
// pass goes on to the last of those, as if the job were not there.
std::optional<QueueAround> queue_around(const JobManager& manager, const proto::Job& job) {
  const Job* live = find_ready(manager, job);
  if (!live) return std::nullopt;
  const QueueOrder order = order_of(job, manager.inventory());
  QueuePass pass(manager.queue(), manager.input(), sched::PassMode::starts_only);
  std::vector<sched::PendingJob> queue;
  const auto run_until = [&](QueueOrder last) {
    while (const auto next = pass.next(last)) {
      if (next->id != order.id) pass.decide(queue.emplace_back(*next));
    }
  };
  run_until(order);
  const std::size_t place = queue.size();
  queue.push_back(pass.task_of(*live, order.id));
  run_until({order.rank, JobId{UINT32_MAX}});
  QueueAround around{pass.input(), place};
  around.input.queue = std::move(queue);
  return around;
}

}  // namespace ramify::controller
