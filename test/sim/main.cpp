#include <fmt/format.h>
#include <sys/resource.h>

#include <map>
#include <span>

#include "base/choice.h"
#include "test/sim/event_queue.h"
#include "test/sim/queue/seeds.h"
#include "test/sim/restarts.h"

namespace ramify::sim {
namespace {

constexpr std::string_view usage = R"(Usage: ramify_sim faults FIRST_SEED COUNT
       ramify_sim healing FIRST_SEED COUNT
       ramify_sim queue FIRST_SEED COUNT
       ramify_sim step [exchange=library|socket] NAME=NUMBER...

faults  Runs each seed's step without faults, with them, and with them again.
healing Runs each seed's step, which survives or restarts, with several faults.
queue   Runs each seed's cluster, with its jobs and faults, until all of the jobs have ended.
step    Runs one step, and prints its figures as JSON. Times are given in microseconds.
)";

// Returns the step's status.
int try_faults(std::uint64_t seed) {
  Scenario scenario = random_scenario(seed);
  add_random_faults(scenario, run(scenario).events);
  const RunResult run_result = run(scenario);
  require(run(scenario) == run_result, "it does not replay");
  return run_result.status;
}

int try_seeds(std::string_view command, std::uint64_t first, std::uint64_t count) {
  std::map<int, std::uint64_t> by_status;
  std::uint64_t attempts = 0;
  std::uint64_t hosts_lost = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    try {
      const StepOutcome outcome = command == "healing" ? run_attempts(random_healing_scenario(seed))
                                                       : StepOutcome{try_faults(seed)};
      ++by_status[outcome.status];
      attempts += outcome.attempts;
      hosts_lost += outcome.hosts_lost;
    } catch (const Violation& violation) {
      fmt::print("seed {0}: {1}\nTo replay it: ramify_sim {2} {0} 1\n", seed, violation.what(),
                 command);
      return 1;
    }
  }
  fmt::print("{} seeds pass\n", count);
  if (attempts > 0) fmt::print("{:7} attempts lost {} hosts\n", attempts, hosts_lost);
  for (const auto& [status, steps] : by_status)
    fmt::print("{:7} ended with status {}\n", steps, status);
  return 0;
}

Status set(Scenario& scenario, std::string_view assignment) {
  using Setter = std::function<void(double)>;
  const auto plain = []<class Number>(Number& target) -> Setter {
    return [&target](double value) { target = static_cast<Number>(value); };
  };
  const auto time = [](Nanos& target) -> Setter {
    return [&target](double value) { target = Nanos(static_cast<std::int64_t>(value * 1000)); };
  };
  Costs& costs = scenario.costs;
  const std::map<std::string, Setter> setters{
      {"hosts", plain(scenario.hosts)},
      {"ranks_per_host", plain(scenario.ranks_per_host)},
      {"cpus_per_host", plain(scenario.cpus_per_host)},
      {"fanout", plain(scenario.fanout)},
      {"chunk_size", plain(scenario.chunk_size)},
      {"keys_per_rank", plain(scenario.keys_per_rank)},
      {"dictionary_bytes", plain(scenario.dictionary_bytes)},
      {"shared_cores", plain(costs.shared_cores)},
      {"bytes_per_second", plain(costs.bytes_per_second)},
      {"latency", time(costs.latency)},
      {"login", time(costs.login)},
      {"launch", time(costs.launch)},
      {"agent", time(costs.agent)},
      {"rank", time(costs.rank)},
      {"request", time(costs.request)},
      {"library_get", time(costs.library_get)},
      {"thread_get", time(costs.thread_get)},
      {"loop_get", time(costs.loop_get)}};
  const std::map<std::string, Exchange> exchanges{{"library", Exchange::library},
                                                  {"socket", Exchange::socket}};

  const auto sides = split(assignment, '=');
  if (sides.size() == 2 && sides.front() == "exchange")
    return parse_choice(sides.back(), exchanges).map([&](Exchange how) {
      scenario.exchange = how;
    });
  const auto value = parse_number<double>(sides.back());
  if (sides.size() != 2 || !(value >= 0)) return fail("{} is not NAME=NUMBER", quote(assignment));
  return parse_choice(sides.front(), setters).map([&](const Setter& setter) { setter(*value); });
}

Status measure_step(std::span<const std::string_view> assignments) {
  Scenario scenario{.max_indexing_hosts = 4};
  for (const std::string_view assignment : assignments) {
    if (Status known = set(scenario, assignment); !known) return known;
  }
  if (scenario.key_count() == 0 || scenario.cpus_per_host == 0 || scenario.fanout == 0 ||
      scenario.chunk_size > pmi::store::chunk_capacity)
    return fail("a step needs hosts, ranks, keys, CPUs, a fanout, and chunks of at most {} bytes",
                pmi::store::chunk_capacity);
  const RunResult run_result = run(scenario);
  rusage own{};
  getrusage(RUSAGE_SELF, &own);
  fmt::print(
      R"({{"first_fence": {}, "all_read": {}, "end": {}, "busiest_link": {}, "launcher_bytes": {}, "simulator_bytes": {}}})"
      "\n",
      run_result.first_fence / 1.0s, run_result.all_read / 1.0s, run_result.end / 1.0s,
      run_result.busiest_link, run_result.launcher_bytes, own.ru_maxrss * 1024);
  return {};
}

int run_command(std::span<const std::string_view> words) {
  if (words.size() == 3 && (words[0] == "faults" || words[0] == "healing" || words[0] == "queue")) {
    const auto first = parse_number<std::uint64_t>(words[1]);
    const auto count = parse_number<std::uint64_t>(words[2]);
    if (first && count)
      return words[0] == "queue" ? queue::try_seeds(*first, *count)
                                 : try_seeds(words[0], *first, *count);
  } else if (!words.empty() && words[0] == "step") {
    const Status measured = measure_step(words.subspan(1));
    if (measured) return 0;
    fmt::print(stderr, "ramify_sim: {}\n", measured.error().message);
  }
  fmt::print(stderr, "{}", usage);
  return 2;
}

}  // namespace
}  // namespace ramify::sim

int main(int count, char** words) try {
  return ramify::sim::run_command(std::vector<std::string_view>(words + 1, words + count));
} catch (const std::exception& error) {
  std::fprintf(stderr, "ramify_sim: %s\n", error.what());
  return 1;
}
