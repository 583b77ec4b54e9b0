#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "launcher/controller/database.h"
#include "launcher/controller/job_manager.h"
#include "launcher/controller/responses.h"

namespace ramify::controller {

// Decides what the database forgets, and when: on the requests of 'ramify prune', and every hour
// for old scripts and for PurgeJobAfter. It does one slice at a time, so that no cycle waits for
// long.
class Pruner {
 public:
  Pruner(const JobManager& manager, Database& database, ResponseQueue& responses,
         std::function<void(const std::string&)> log)
      : manager_(manager), database_(database), responses_(responses), log_(std::move(log)) {}

  // A request is for one slice, and its response says where the next is to begin.
  void on_request(ClientId client, const RpcRequest& rpc) { requests_.emplace_back(client, rpc); }
  // This is called after the cycle's changes are saved. Returns when it is next due.
  Time run_slice();

 private:
  // The hourly pass over the scripts, and then over the jobs.
  struct Sweep {
    std::optional<std::uint32_t> next_script = 0;
    std::optional<std::uint32_t> next_job = 0;
    std::uint64_t jobs = 0;
  };

  void answer(ClientId client, const RpcRequest& rpc);
  Status continue_sweep();
  RangeSet<JobId> needed_jobs() const;

  const JobManager& manager_;
  Database& database_;
  ResponseQueue& responses_;
  std::function<void(const std::string&)> log_;
  std::deque<std::pair<ClientId, RpcRequest>> requests_;
  Sweep sweep_;
  Time sweep_due_{};
};

}  // namespace ramify::controller
