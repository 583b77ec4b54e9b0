#include "launcher/controller/waiters.h"

#include <algorithm>
#include <utility>

namespace ramify::controller {

void Waiters::Waiter::take_failure(const proto::Job& job) {
  if (job.id() > failed_job) return;
  failed_job = job.id();
  failure = end_of(job);
}

void Waiters::add(ClientId client, const RangeSet<JobId>& unended,
                  const std::optional<proto::Job>& failed) {
  remove(client);
  Waiter& waiter = waiters_[client] = {.jobs = unended, .unended = unended};
  for (const Range ids : unended.ranges()) by_jobs_[ids].insert(client);
  if (failed) waiter.take_failure(*failed);
  answer_if_done(client);
}

void Waiters::remove(ClientId client) {
  const auto gone = waiters_.extract(client);
  if (!gone) return;
  for (const Range ids : gone.mapped().jobs.ranges()) {
    by_jobs_[ids].erase(client);
    if (by_jobs_[ids].empty()) by_jobs_.erase(ids);
  }
}

void Waiters::on_job_end(const proto::Job& job) {
  const Range ids = ids_of(job);
  std::set<ClientId> clients;
  by_jobs_.for_each_overlapping(ids, [&](Range, const std::set<ClientId>& some) {
    clients.insert(some.begin(), some.end());
  });
  for (const ClientId client : clients) {
    Waiter& waiter = waiters_.at(client);
    if (has_failed(job) && waiter.unended.intersects(ids)) {
      const auto first =
          std::ranges::upper_bound(waiter.unended.ranges(), ids.first, {}, &Range::end);
      waiter.take_failure(narrowed_to(job, *first));
    }
    waiter.unended.erase(ids);
    answer_if_done(client);
  }
}

void Waiters::answer_if_done(ClientId client) {
  if (!waiters_.at(client).unended.empty()) return;
  *responses_.add(client).mutable_waited() = waiters_.at(client).failure;
  remove(client);
}

void Waiters::reject_all(const Error& error) {
  for (const auto& [client, waiter] : std::exchange(waiters_, {}))
    responses_.add(client, fail(error));
  by_jobs_ = {};
}

std::optional<JobId> Waiters::awaited_job(ClientId client) const {
  const auto found = waiters_.find(client);
  if (found == waiters_.end()) return std::nullopt;
  return JobId{found->second.unended.ranges().front().first};
}

}  // namespace ramify::controller
