#include "launcher/controller/pruner.h"

#include <chrono>
#include <limits>

#include "base/text.h"
#include "launcher/controller/history_pruning.h"

namespace ramify::controller {
namespace {

constexpr std::chrono::hours sweep_interval{1};
constexpr Duration pause_between_slices{50};

}  // namespace

Time Pruner::run_slice() {
  const Time now = manager_.now();
  if (!requests_.empty()) {
    answer(requests_.front().first, requests_.front().second);
    requests_.pop_front();
    return requests_.empty() ? sweep_due_ : now;
  }
  // The second comparison fails if the clock has been set back.
  if (now < sweep_due_ && sweep_due_ <= now + sweep_interval) return sweep_due_;
  const Status swept = reading_database([&] { return continue_sweep(); });
  if (swept && sweep_.next_job) return sweep_due_ = now + pause_between_slices;
  if (sweep_.jobs > 0) log_(fmt::format("pruned {} (PurgeJobAfter)", count_of(sweep_.jobs, "job")));
  if (!swept) log_(fmt::format("cannot prune the history: {}", swept.error().message));
  sweep_ = {};
  return sweep_due_ = now + sweep_interval;
}

void Pruner::answer(ClientId client, const RpcRequest& rpc) {
  const auto slice = reading_database(
      [&] { return prune_jobs(database_.sql(), rpc.prune(), needed_jobs(), rpc.page().job()); });
  if (!slice) {
    responses_.add(client, fail(slice.error()));
    return;
  }
  RpcResponse& response = responses_.add(client);
  *response.mutable_pruned() = slice->report;
  if (slice->next) response.mutable_next_page()->set_job(*slice->next);
}

Status Pruner::continue_sweep() {
  const RangeSet<JobId> needed = needed_jobs();
  if (sweep_.next_script) {
    const auto slice = prune_scripts(database_.sql(), manager_.now(), needed, *sweep_.next_script);
    if (!slice) return fail(slice.error());
    sweep_.next_script = slice->next;
    if (slice->next) return {};
  }
  // With no retention there is no job to look at, but the scripts may have left free pages.
  const std::optional<Duration> age = manager_.inventory().settings().purge_job_after;
  const std::uint32_t from = age ? *sweep_.next_job : std::numeric_limits<std::uint32_t>::max();
  proto::PruneRequest request;
  if (age) request.set_ended_by(store_time(manager_.now() - *age));
  return prune_jobs(database_.sql(), request, needed, from).map([&](const PruneSlice& slice) {
    sweep_.next_job = slice.next;
    sweep_.jobs += slice.report.jobs();
  });
}

// The jobs in the queue, and those that they depend on. The next controller reads how those ended.
RangeSet<JobId> Pruner::needed_jobs() const {
  RangeSet<JobId> needed;
  for (const auto& [id, job] : manager_.queue().jobs()) {
    needed.insert(submission_ids_of(job.record()));
    for (const Dependency& each : job.record().dependencies())
      needed.insert(Range{each.first_job(), each.end_job()});
  }
  return needed;
}

}  // namespace ramify::controller
