#include "test/sim/queue/seeds.h"

#include <algorithm>
#include <exception>
#include <optional>
#include <string>

#include "test/sim/queue/audit.h"
#include "test/sim/queue/daemon.h"
#include "test/sim/queue/disk.h"
#include "test/sim/queue/faults.h"
#include "test/sim/queue/workload.h"

namespace ramify::sim::queue {
namespace {

constexpr std::uint64_t min_seeds_for_coverage = 300;
constexpr std::uint64_t max_events = 500'000;
constexpr Duration max_time = 1h;
constexpr Duration rest_check_interval = 10s;

class Simulation {
 public:
  Simulation(std::uint64_t seed, Disk& disk, Counts& counts, bool is_traced)
      : disk_(disk), world_(seed, counts, is_traced) {
    disk.erase();
  }

  // Returns the guarantee that is broken, if any. The product's own exceptions count as well.
  std::optional<std::string> run() {
    try {
      run_until_rest();
      Audit(world_, cluster_.truth, disk_.database()).check_at_rest();
      return std::nullopt;
    } catch (const std::exception& error) {
      if (world_.is_traced) Audit(world_, cluster_.truth, disk_.database()).print_log();
      return fmt::format("at {:.3f} s, {}", world_.now() / 1.0s, error.what());
    }
  }

 private:
  void run_until_rest() {
    world_.trace(controller_host, "has {} nodes of {} CPUs, SlurmdTimeout={} MaxBatchRequeue={}",
                 world_.node_count, world_.cpus_per_node, world_.slurmd_timeout.count(),
                 world_.max_batch_requeue);
    server_.start();
    // A message may still be under way at the first sight of rest.
    for (int quiet_checks = 0; quiet_checks < 2;) {
      bool is_due = false;
      world_.events.after(rest_check_interval, [&is_due] { is_due = true; });
      while (!is_due && world_.events.step())
        require(world_.events.events() < max_events, "the cluster spins");
      if (!faults_.are_over()) continue;
      const std::optional<std::string> unrest = find_unrest();
      require(!unrest || world_.now() < max_time, "{}", unrest.value_or(""));
      quiet_checks = unrest ? 0 : quiet_checks + 1;
    }
  }

  std::optional<std::string> find_unrest() {
    if (workload_.awaits_answers()) return "a command gets no answer";
    const controller::Jobs live = disk_.database().load().jobs;
    for (const proto::Job& job : live) {
      if (job.held()) workload_.release(job.id());
    }
    if (!live.empty()) return fmt::format("job {} never ends", live.front().id());
    for (Host host = 1; host <= world_.node_count; ++host) {
      if (faults_.is_gone_for_good(host)) continue;
      if (!cluster_.daemons[host]) return name_of(host) + " gets no new daemon";
      if (!cluster_.daemons[host]->is_at_rest())
        return fmt::format("the daemon of {} keeps a job, or stays away", name_of(host));
    }
    return std::nullopt;
  }

  Disk& disk_;
  World world_;
  Cluster cluster_{world_};
  Server server_{cluster_, disk_};
  Workload workload_{cluster_};
  Faults faults_{cluster_, server_};
};

}  // namespace

int try_seeds(std::uint64_t first, std::uint64_t count) {
  Disk disk;
  Counts counts{};
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    const auto violation = Simulation(seed, disk, counts, false).run();
    if (!violation) continue;
    disk.close();  // It may hold responses that were never saved.
    const bool replays = Simulation(seed, disk, counts, true).run() == violation;
    fmt::print("seed {0}: {1}\n{2}: ramify_sim queue {0} 1\n", seed, *violation,
               replays ? "To replay it" : "It did not replay");
    return 1;
  }
  fmt::print("{} seeds pass\n", count);
  for (std::size_t i = 0; i < counts.size(); ++i) fmt::print("{:9} {}\n", counts[i], situations[i]);
  if (count < min_seeds_for_coverage || std::ranges::count(counts, 0U) == 0) return 0;
  fmt::print("Some situations never occurred\n");
  return 1;
}

}  // namespace ramify::sim::queue
