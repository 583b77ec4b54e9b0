#pragma once

#include <deque>
#include <string>

#include "base/file.h"
#include "sched/config.h"
#include "sched/explanation.h"
#include "sched/pass.h"
#include "test/sched/solve_idle.h"
#include "test/support.h"

namespace ramify::sched {

using namespace std::chrono_literals;

inline Result<Config> config_of(const std::string& text) {
  return read_config("site.conf", [&](const std::filesystem::path&) { return text; });
}

inline Inventory inventory_of(const std::string& text) { return config_of(text).value().inventory; }

inline Result<Config> saved_config(const std::string& name) {
  return read_config(RAMIFY_TEST_FOLDER "/sched/clusters/" + name,
                     [](const std::filesystem::path& path) { return read_file(path); });
}

// A Request that can be written in one expression.
struct TestRequest {
  std::string partition;
  std::string reservation;
  std::uint32_t nodes = 0;
  std::uint32_t max_nodes = 0;
  std::uint32_t ranks = 0;
  std::uint32_t ranks_per_node = 0;
  std::uint32_t ranks_per_socket = 0;
  std::uint32_t cpus = 0;
  std::uint64_t memory = 0;  // All three are in mebibytes.
  std::uint64_t memory_per_cpu = 0;
  std::uint64_t memory_per_gpu = 0;
  std::uint32_t gpus = 0;
  std::uint32_t gpus_per_rank = 0;
  std::string gpu_type;
  std::string constraint;
  std::string prefer;
  std::string hosts;
  std::string excluded;
  bool exclusive = false;
  bool oversubscribe = false;
  bool shares = false;
  TimeLimit time;

  Request request() const {
    Request request;
    request.set_partition(partition);
    request.set_reservation(reservation);
    request.set_min_nodes(nodes);
    request.set_max_nodes(max_nodes);
    request.set_ranks(ranks);
    request.set_ranks_per_node(ranks_per_node);
    request.set_ranks_per_socket(ranks_per_socket);
    request.set_cpus_per_rank(cpus);
    request.set_memory_per_node(memory << 20U);
    request.set_memory_per_cpu(memory_per_cpu << 20U);
    request.set_memory_per_gpu(memory_per_gpu << 20U);
    request.set_gpus_per_node(gpus);
    request.set_gpus_per_rank(gpus_per_rank);
    request.set_gpu_type(gpu_type);
    request.set_constraint(constraint);
    request.set_prefer(prefer);
    request.set_required_hosts(hosts);
    request.set_excluded_hosts(excluded);
    request.set_exclusive(exclusive);
    request.set_oversubscribe(oversubscribe);
    request.set_shares(shares);
    if (time) request.set_time_limit_ms(time->count());
    return request;
  }
};

inline std::string hosts_in(const Inventory& inventory, const Placement& placement) {
  return inventory.fold(nodes_of(inventory, placement));
}

// A SchedulerInput, and all that it points to. Jobs are numbered from 1 as they are added.
class TestCluster {
 public:
  static constexpr Time now{1'000'000h};

  explicit TestCluster(const std::string& config) : inventory(inventory_of(config)) {}
  TestCluster(const TestCluster&) = delete;
  TestCluster& operator=(const TestCluster&) = delete;

  void reserve(const std::string& name, const std::string& hosts, Time start, Time end) {
    input.reservations.push_back({name, inventory.named(hosts).value(), start, end});
  }

  void drain(const std::string& hosts) { input.unavailable |= inventory.named(hosts).value(); }

  JobId run(Placement placement, Time end) {
    const Placement& kept = placements_.emplace_back(std::move(placement));
    return input.running.emplace_back(RunningJob{JobId{++jobs_}, &kept, end}).id;
  }

  // A job that has these nodes to itself.
  JobId run(const std::string& hosts, Time end) {
    const NodeSet nodes = inventory.named(hosts).value();
    Placement placement;
    for (const NodeId node : nodes) placement.push_back({node, 1, inventory[node].total});
    return run(std::move(placement), end);
  }

  Result<JobId> try_submit(const TestRequest& wanted) {
    return try_submit_request(wanted.request());
  }
  Result<JobId> try_submit_request(const Request& request) {
    return resolve_request(inventory, request, input.reservations)
        .map([&](ResolvedRequest resolved) {
          const ResolvedRequest& kept = requests_.emplace_back(std::move(resolved));
          return input.queue.emplace_back(PendingJob{JobId{++jobs_}, &kept}).id;
        });
  }
  JobId submit(const TestRequest& wanted) { return try_submit(wanted).value(); }

  std::vector<Decision> decisions() const { return schedule(input, PassMode::with_reasons); }
  Explanation explain_last() const { return explain(input, input.queue.size() - 1); }

  const Inventory inventory;
  SchedulerInput input{inventory, now, inventory.none()};

 private:
  std::deque<ResolvedRequest> requests_;
  std::deque<Placement> placements_;
  std::uint32_t jobs_ = 0;
};

}  // namespace ramify::sched
