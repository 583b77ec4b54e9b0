// Times the scheduler library alone, in CPU time, and fails if a row misses its target.
//
//   cmake -B build -DRAMIFY_TESTS=ON && cmake --build build --target ramify_sched_bench
//   build/bin/ramify_sched_bench

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <deque>
#include <random>
#include <stdexcept>

#include "base/size.h"
#include "sched/checker.h"
#include "sched/config.h"
#include "sched/pass.h"
#include "test/sched/solve_idle.h"

namespace ramify::sched {
namespace {

using namespace std::chrono_literals;

constexpr std::uint32_t stated_size = 10'000;  // The nodes, and the jobs, that the targets are for.
constexpr double placement_target_ms = 5;
constexpr double pass_target_ms = 1000;

// The median of several runs.
template <class Work>
double cpu_ms(int runs, const Work& work) {
  std::vector<double> times;
  while (runs-- > 0) {
    const std::clock_t before = std::clock();
    work();
    times.push_back(1000.0 * static_cast<double>(std::clock() - before) / CLOCKS_PER_SEC);
  }
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// Twenty islands of three kinds of node.
Inventory make_site(std::uint32_t nodes) {
  std::string text = "NodeName=DEFAULT Sockets=2 ThreadsPerCore=2\n";
  for (int island = 0; island < 20; ++island) {
    const auto add = [&](char kind, std::uint32_t count, std::string_view hardware) {
      text += fmt::format("NodeName={}{}-[1-{}] {},ib,island{},{}\n", kind, island, count, hardware,
                          island, island % 2 == 0 ? "intel" : "amd");
    };
    add('c', nodes / 200 * 8, "CoresPerSocket=16 RealMemory=256G Weight=1 Features=thin");
    add('m', nodes / 200, "CoresPerSocket=32 RealMemory=1T Weight=2 Features=fat");
    add('g', nodes / 200, "CoresPerSocket=24 RealMemory=512G Weight=3 Gres=gpu:4 Features=gpu");
  }
  return read_config("site.conf", [&](const auto&) { return text; }).value().inventory;
}

Request random_request(std::mt19937& random) {
  const auto below = [&](std::uint32_t bound) {
    return static_cast<std::uint32_t>(random() % bound);
  };
  Request request;
  request.set_time_limit_ms(Duration((1 + below(24 * 60)) * 1min).count());
  const std::uint32_t nodes = 1U << below(6);
  switch (below(8)) {
    case 0: request.set_ranks(1 + below(512)); break;
    case 1: request.set_cpus_per_rank(1 + below(64)); break;
    case 2:
      request.set_ranks(1 + below(32));
      request.set_memory_per_cpu((1 + below(8000)) * mebibyte);
      request.set_constraint("intel&ib");
      break;
    case 3:
      request.set_min_nodes(nodes);
      request.set_gpus_per_node(1 + below(4));
      break;
    case 4:
      request.set_min_nodes(nodes);
      request.set_ranks(nodes * (16 + below(80)));
      break;
    case 5:
      request.set_min_nodes(nodes);
      request.set_ranks_per_node(32);
      request.set_constraint(
          fmt::format("[island{}|island{}|island{}]", below(20), below(20), below(20)));
      break;
    case 6:
      request.set_min_nodes(nodes + 2);
      request.set_ranks_per_node(16);
      request.set_constraint(fmt::format("[fat*1&gpu*1&thin*{}]", nodes));
      break;
    default:
      request.set_min_nodes(nodes);
      request.set_max_nodes(2 * nodes);
      request.set_exclusive(true);
      request.set_prefer("amd");
  }
  return request;
}

// Some nodes are drained, some will be reserved, and the rest are filled with random jobs, of which
// one in fifty has just ended. No two jobs share a ResolvedRequest, so the pass can skip none.
class BusySite {
 public:
  explicit BusySite(std::uint32_t nodes) : inventory_(make_site(nodes)) {
    input_.unavailable = inventory_.all().where([&](NodeId) { return random_() % 100 == 0; });
    Pass pass(input_, PassMode::starts_only);
    for (int misses = 0; misses < 20;) {
      const ResolvedRequest resolved = resolve_request(inventory_, random_request(random_)).value();
      if (!pass.can_start_now(resolved)) {
        ++misses;
        continue;
      }
      const Decision& decision = decisions_.emplace_back(pass.decide({JobId{++jobs_}, &resolved}));
      if (random_() % 50 == 0) continue;
      input_.running.push_back({JobId{jobs_}, &decision.placement, decision.end});
    }
    input_.reservations.push_back(
        {"repair", inventory_.with_feature("island7").value(), Time(6h), Time(12h)});
  }

  const SchedulerInput& with_queue_of(std::uint32_t jobs) {
    while (input_.queue.size() < jobs) {
      requests_.push_back(resolve_request(inventory_, random_request(random_)).value());
      input_.queue.push_back({JobId{++jobs_}, &requests_.back()});
    }
    return input_;
  }

 private:
  Inventory inventory_;
  SchedulerInput input_{inventory_, Time()};
  std::mt19937 random_{1};
  std::deque<Decision> decisions_;
  std::deque<ResolvedRequest> requests_;
  std::uint32_t jobs_ = 0;
};

// From the request's text to a checked placement.
double time_placement(std::uint32_t nodes) {
  const Inventory inventory = make_site(nodes);
  Request request;
  request.set_min_nodes(128);
  request.set_ranks(128 * 72);
  request.set_memory_per_cpu(2000 * mebibyte);
  request.set_constraint("ib&(intel|amd)&[island3|island11|island19]&[gpu*16&fat*32&thin*64]");
  const double ms = cpu_ms(21, [&] {
    const ResolvedRequest resolved = resolve_request(inventory, request).value();
    const Placement placement = solve_idle(inventory, resolved, inventory.all()).value();
    const auto idle = [&](NodeId node) { return inventory[node].total; };
    if (const Status sound = check_placement(inventory, request, placement, idle); !sound) {
      throw std::runtime_error(sound.error().message);
    }
  });
  fmt::print("placement  {:>6} nodes {:>39.2f} ms\n", nodes, ms);
  return ms;
}

// Returns the slower of the two pass modes.
double time_pass(BusySite& site, std::uint32_t jobs) {
  const SchedulerInput& input = site.with_queue_of(jobs);
  double slowest = 0;
  for (const PassMode mode : {PassMode::starts_only, PassMode::with_reasons}) {
    std::vector<Decision> decisions;
    const double ms = cpu_ms(3, [&] { decisions = schedule(input, mode); });
    fmt::print(
        "pass       {:>6} nodes {:>6} jobs, {:<16} {:>9.2f} ms  ({} running, {} seen, {} start)\n",
        input.inventory.size(), jobs,
        mode == PassMode::starts_only ? "starts only" : "with reasons", ms, input.running.size(),
        decisions.size(), std::ranges::count(decisions, Reason::none, &Decision::reason));
    slowest = std::max(slowest, ms);
  }
  return slowest;
}

bool meets_targets() {
  const double placement_ms = time_placement(stated_size);
  time_placement(10 * stated_size);
  BusySite site(stated_size);
  const double pass_ms = time_pass(site, stated_size);
  time_pass(site, 10 * stated_size);
  BusySite large(10 * stated_size);
  time_pass(large, stated_size);
  return placement_ms < placement_target_ms && pass_ms < pass_target_ms;
}

}  // namespace
}  // namespace ramify::sched

int main() try {
  using namespace ramify::sched;
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  if (meets_targets()) return 0;
  throw std::runtime_error(
      fmt::format("at {} nodes and jobs, a placement must take under {} ms and a pass under {} ms",
                  stated_size, placement_target_ms, pass_target_ms));
} catch (const std::exception& error) {
  std::fprintf(stderr, "ramify_sched_bench: %s\n", error.what());
  return 1;
}
