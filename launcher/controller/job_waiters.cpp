#include "launcher/controller/job_waiters.h"

namespace ramify::controller {

void JobWaiters::add(ClientId client, std::span<const proto::Job> jobs) {
  Waiter& waiter = waiters_[client];
  for (const proto::Job& job : jobs) {
    waiter.jobs.insert(JobId{job.id()});
    if (job.state() == proto::Job::ENDED) waiter.on_job_ended(job);
  }
  if (waiter.jobs.empty()) respond(client);
}

void JobWaiters::Waiter::on_job_ended(const proto::Job& job) {
  if (jobs.erase(JobId{job.id()}) == 0 || !has_failed(job) || failed_job < job.id()) return;
  failed_job = job.id();
  failure = end_of(job);
}

void JobWaiters::on_job_ended(const proto::Job& job) {
  for (auto next = waiters_.begin(); next != waiters_.end();) {
    auto& [client, waiter] = *next++;
    waiter.on_job_ended(job);
    if (waiter.jobs.empty()) respond(client);
  }
}

void JobWaiters::respond(ClientId client) {
  *responses_.add(client).mutable_waited() = waiters_.extract(client).mapped().failure;
}

void JobWaiters::reject_all(const Error& error) {
  for (const auto& [client, waiter] : std::exchange(waiters_, {}))
    responses_.add(client, fail(error));
}

std::optional<JobId> JobWaiters::first_of(ClientId client) const {
  const auto found = waiters_.find(client);
  return found == waiters_.end() ? std::nullopt : std::optional(*found->second.jobs.begin());
}

}  // namespace ramify::controller
