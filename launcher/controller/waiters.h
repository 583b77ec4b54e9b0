#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

#include "launcher/controller/range_map.h"
#include "launcher/controller/responses.h"

namespace ramify::controller {

// The clients that wait for jobs to end. After the last of its jobs, each is told of the failure
// with the lowest id, if there was any. It does no I/O.
class Waiters {
 public:
  explicit Waiters(ResponseQueue& responses) : responses_(responses) {}

  // `failed` is the first failure among those of the client's jobs that have ended already.
  void add(ClientId client, const RangeSet<JobId>& unended,
           const std::optional<proto::Job>& failed);
  void remove(ClientId client);
  void on_job_end(const proto::Job& job);
  void reject_all(const Error& error);

  // The oldest job that the client still waits for.
  std::optional<JobId> awaited_job(ClientId client) const;

 private:
  struct Waiter {
    RangeSet<JobId> jobs;
    RangeSet<JobId> unended;
    std::uint32_t failed_job = UINT32_MAX;
    proto::JobEnd failure;

    void take_failure(const proto::Job& job);
  };

  void answer_if_done(ClientId client);

  ResponseQueue& responses_;
  std::map<ClientId, Waiter> waiters_;
  RangeMap<std::set<ClientId>> by_jobs_;
};

}  // namespace ramify::controller
