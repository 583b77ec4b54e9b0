#pragma once

#include <map>
#include <set>
#include <span>

#include "launcher/controller/responses.h"

namespace ramify::controller {

// The clients that wait for jobs to end. Each is told of the failure with the lowest id, if any.
class JobWaiters {
 public:
  explicit JobWaiters(ResponseQueue& responses) : responses_(responses) {}

  void add(ClientId client, std::span<const proto::Job> jobs);
  void remove(ClientId client) { waiters_.erase(client); }
  void on_job_ended(const proto::Job& job);
  void reject_all(const Error& error);

  // The first job that the client still waits for.
  std::optional<JobId> first_of(ClientId client) const;

 private:
  struct Waiter {
    std::set<JobId> jobs;
    std::uint32_t failed_job = UINT32_MAX;
    proto::JobEnd failure;

    void on_job_ended(const proto::Job& job);
  };

  void respond(ClientId client);

  ResponseQueue& responses_;
  std::map<ClientId, Waiter> waiters_;
};

}  // namespace ramify::controller
