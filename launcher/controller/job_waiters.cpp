#include "launcher/controller/job_waiters.h"

namespace ramify::controller {

void JobWaiters::Waiter::take(const proto::Job& job) {
  jobs.erase(JobId{job.id()});
  if (!has_failed(job) || (failed_job && *failed_job < job.id())) return;
  failed_job = job.id();
  failure = end_of(job);
}

void JobWaiters::add(ClientId client, std::span<const proto::Job> jobs) {
  Waiter& waiter = waiters_[client];
  for (const proto::Job& job : jobs) {
    if (job.state() == proto::Job::ENDED) {
      waiter.take(job);
    } else {
      waiter.jobs.insert(JobId{job.id()});
      by_job_.emplace(JobId{job.id()}, client);
    }
  }
  respond_if_done(client);
}

void JobWaiters::remove(ClientId client) {
  const auto gone = waiters_.extract(client);
  if (!gone) return;
  for (const JobId job : gone.mapped().jobs) by_job_.erase({job, client});
}

void JobWaiters::on_job_ended(const proto::Job& job) {
  const JobId id{job.id()};
  for (auto entry = by_job_.lower_bound({id, ClientId{}});
       entry != by_job_.end() && entry->first == id; entry = by_job_.erase(entry)) {
    waiters_[entry->second].take(job);
    respond_if_done(entry->second);
  }
}

void JobWaiters::respond_if_done(ClientId client) {
  if (waiters_[client].jobs.empty())
    *responses_.add(client).mutable_waited() = waiters_.extract(client).mapped().failure;
}

void JobWaiters::reject_all(const Error& error) {
  for (const auto& [client, waiter] : std::exchange(waiters_, {}))
    responses_.add(client, fail(error));
  by_job_.clear();
}

std::optional<JobId> JobWaiters::first_of(ClientId client) const {
  const auto found = waiters_.find(client);
  return found == waiters_.end() ? std::nullopt : std::optional(*found->second.jobs.begin());
}

}  // namespace ramify::controller
