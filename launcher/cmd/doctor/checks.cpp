#include "launcher/cmd/doctor/checks.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/environment.h"
#include "base/host_list.h"
#include "base/text.h"
#include "launcher/cmd/doctor/adaptive_timeout.h"
#include "launcher/cmd/doctor/result_parser.h"

namespace ramify::cmd::doctor {
namespace {

// The most faults across hosts to isolate in one layer. Each may cost several timeouts.
constexpr int max_searches_across = 4;
constexpr std::chrono::seconds max_timed_run{5};

// Only MPI is known to fail with some counts and pass with more, so only it gets 1, 2, 4 and so on.
std::vector<std::uint32_t> counts_for(Layer layer, std::uint32_t slots) {
  if (layer == Layer::facts || layer == Layer::network) return {1};
  std::vector<std::uint32_t> counts;
  for (std::uint32_t ranks = 1; layer == Layer::mpi && ranks < slots; ranks *= 2)
    counts.push_back(ranks);
  counts.push_back(slots);
  return counts;
}

std::vector<FailedConnection> failed_connections_in(const TestResult& result,
                                                    std::size_t host_count) {
  std::vector<FailedConnection> connections;
  for (const auto& [rank, line] : result.output) {
    const std::string_view name = variable_name(line);
    if (!name.starts_with(failed_connection_key) || name == line) continue;
    const auto to = parse_number<std::size_t>(name.substr(failed_connection_key.size()));
    if (to && *to < host_count && rank < host_count)
      connections.push_back({rank, *to, line.substr(name.size() + 1)});
  }
  return connections;
}

class Checks {
 public:
  Checks(const DoctorConfig& config, TestRunner& runner)
      : config_(config), runner_(runner), timeouts_(config.timeout) {
    for (const Target& target : config.targets) {
      healthy_.push_back(target.name);
      targets_[target.name] = target;
    }
  }

  Report run_all() && {
    try {
      for (const Layer layer :
           {Layer::reach, Layer::facts, Layer::start, Layer::pmi, Layer::pmix, Layer::mpi})
        check(layer, false);
      for (const Layer layer : {Layer::pmi, Layer::pmix, Layer::network, Layer::mpi})
        check(layer, true);
      if (report_.problems.empty() && report_.program_uses_mpi) time_startup();
    } catch (const Interruption& interruption) {
      report_.interrupted_by = interruption.signal;
      hosts_by_container_obstacle_.clear();  // Some hosts may not have answered.
    }
    report_.program = config_.program;
    report_.why_no_mpi = config_.why_no_mpi;
    report_.differences = compare_hosts(host_facts_);
    for (const Target& target : config_.targets)
      report_.hosts.push_back({target.name, targets_[target.name].slots.value_or(0)});
    for (const auto& [obstacle, hosts] : hosts_by_container_obstacle_) {
      report_.notes.push_back(obstacle.empty() ? "Containers can run on " + fold_hosts(hosts)
                                               : fmt::format("Containers cannot run on {}: {}",
                                                             fold_hosts(hosts), obstacle));
    }
    if (!slow_.empty()) {
      report_.notes.push_back(fmt::format(
          "A test run on {} took far longer than others, and passed when repeated with more time",
          fold_hosts(HostNames(slow_.begin(), slow_.end()))));
    }
    return std::move(report_);
  }

 private:
  void check(Layer layer, bool is_across) {
    using State = Report::Check::State;
    const bool is_skipped = healthy_.size() < (is_across ? 2 : 1) ||
                            (layer == Layer::mpi && config_.why_no_mpi) ||
                            (layer == Layer::network && config_.hosts_are_virtual);
    const std::size_t known = report_.problems.size();
    if (!is_skipped) run_layer(layer, is_across);
    const State state = report_.problems.size() > known ? State::failed : State::passed;
    report_.checks.push_back({layer, is_across, is_skipped ? State::skipped : state});
  }

  void run_layer(Layer layer, bool is_across) {
    if (layer == Layer::reach) return check_reach();
    if (layer == Layer::network) return check_network();
    if (is_across) return check_across_hosts(layer);
    const HostNames hosts = healthy_;
    check_each_host(layer);
    if (layer == Layer::mpi) list_libraries({hosts.begin(), hosts.end()});
  }

  std::uint32_t slots_of(const std::string& host) const {
    return targets_.at(host).slots.value_or(1);
  }

  TestRun test_on(const HostNames& hosts, Layer layer, RankCountSearch::Step step) const {
    TestRun test{.layer = layer,
                 .sends_program = sends_hello_ && runs_program(layer),
                 .is_retry = step.is_retry};
    for (const std::string& host : hosts)
      test.host_ranks.push_back({host, std::min(step.ranks, slots_of(host))});
    return test;
  }

  std::vector<TestResult> run(std::span<const TestRun> tests) {
    std::vector<TestResult> results = runner_.run(tests, timeouts_);
    for (std::size_t i = 0; i < tests.size(); ++i) {
      TestResult& result = results[i];
      result.may_be_slow = result.kind == TestResult::Kind::hang &&
                           timeouts_.would_wait_longer(tests[i], result.deadline);
      if (tests[i].layer != Layer::mpi) continue;
      report_.program_uses_mpi |= result.used_pmi;
      if (tests[i].ranks() > 1) detect_singletons(result);
    }
    return results;
  }

  TestResult run(const TestRun& test) { return std::move(run({&test, 1}).front()); }

  void exclude(const HostNames& hosts) {
    const std::set<std::string> gone(hosts.begin(), hosts.end());
    std::erase_if(healthy_, [&](const std::string& host) { return gone.contains(host); });
  }

  void record(Layer layer, std::span<const HostFailure> failures) {
    for (Problem& problem : problems_on_hosts(layer, failures, healthy_.size()))
      exclude(report_.problems.emplace_back(std::move(problem)).hosts);
  }

  void check_reach() {
    std::vector<TestRun> tests;
    for (const std::string& host : healthy_) tests.push_back(test_on({host}, Layer::reach, {1}));
    std::vector<HostFailure> failures;
    for (std::size_t i = 0; TestResult & result : run(tests)) {
      const Target& target = targets_[healthy_[i++]];
      if (result.passed() && target.down_reason) {
        result = {.kind = TestResult::Kind::other,
                  .symptom = "it answers, but the cluster has it as down",
                  .message = *target.down_reason,
                  .command = "ramify nodes"};
      }
      if (result.passed()) continue;
      failures.push_back(
          {target.name, {.ranks = 1, .result = std::move(result), .top_fails = true}});
    }
    record(Layer::reach, failures);
  }

  void add_facts(Target& target, const TestResult& result) {
    HostFacts& found = host_facts_.emplace_back(HostFacts::read(target.name, result));
    found.configured = target.configured;
    if (const auto obstacle = found.facts.extract(fact::no_containers))
      hosts_by_container_obstacle_[obstacle.mapped()].push_back(target.name);
    const std::size_t sharers = config_.hosts_are_virtual ? targets_.size() : 1;
    const auto cpus = static_cast<std::uint32_t>(found.amount(fact::cpus) / sharers);
    // It takes two ranks to show that they find each other.
    if (!target.slots) target.slots = std::max(cpus, 2U);
    if (config_.program) return;
    sends_hello_ |= found.text(fact::program) == fact::missing;
    found.facts.erase(fact::program);
  }

  // Hosts on which the program failed take part, since a library may be the cause. Those on which
  // even one rank hangs do not.
  void list_libraries(std::set<std::string> hosts) {
    for (const Problem& problem : report_.problems) {
      if (problem.result.kind != TestResult::Kind::hang || problem.ranks > 1U) continue;
      for (const std::string& host : problem.hosts) hosts.erase(host);
    }
    if (hosts.size() < 2) return;
    std::vector<TestRun> tests;
    for (const HostFacts& each : host_facts_) {
      // It gets the long timeout of a retry, since it will not be repeated.
      if (hosts.contains(each.host))
        tests.push_back(test_on({each.host}, Layer::libraries, {1, true}));
    }
    const std::vector<TestResult> results = run(tests);
    for (auto result = results.begin(); HostFacts & each : host_facts_) {
      if (hosts.contains(each.host)) each.add_libraries(*result++);
    }
  }

  // Searches for the smallest failing rank count on each group of hosts. The searches advance
  // together, so that each run's timeout comes from the same run on the other groups.
  std::vector<RankCountSearch> search_counts(Layer layer, const std::vector<HostNames>& groups) {
    const auto slots = [this](const std::string& host) { return slots_of(host); };
    std::vector<RankCountSearch> searches;
    searches.reserve(groups.size());
    for (const HostNames& hosts : groups)
      searches.emplace_back(counts_for(layer, slots(std::ranges::max(hosts, {}, slots))));
    for (;;) {
      std::vector<TestRun> tests;
      for (std::size_t i = 0; i < searches.size(); ++i) {
        if (const auto step = searches[i].next()) tests.push_back(test_on(groups[i], layer, *step));
      }
      if (tests.empty()) return searches;
      std::vector<TestResult> results = run(tests);
      for (auto result = results.begin(); RankCountSearch & search : searches) {
        if (const auto step = search.next()) search.record(*step, std::move(*result++));
      }
    }
  }

  void check_each_host(Layer layer) {
    std::vector<HostNames> groups;
    for (const std::string& host : healthy_) groups.push_back({host});
    std::vector<HostFailure> failures;
    for (std::size_t i = 0; const RankCountSearch& search : search_counts(layer, groups)) {
      const std::string& host = healthy_[i++];
      if (auto failure = search.failure()) {
        failures.push_back({host, std::move(*failure)});
        continue;
      }
      if (layer == Layer::facts) add_facts(targets_[host], search.top_result());
      if (search.was_slow()) slow_.insert(host);
    }
    record(layer, failures);
  }

  void check_across_hosts(Layer layer) {
    for (int search = 0; search < max_searches_across && healthy_.size() > 1; ++search) {
      const auto failure = search_counts(layer, {healthy_}).front().failure();
      if (!failure) return;
      isolate(layer, *failure);
    }
  }

  // Narrows a failure of all the healthy hosts together down to as few of them as possible.
  void isolate(Layer layer, RankCountSearch::Failure failure) {
    const auto as_set = [](const HostNames& hosts) { return std::set(hosts.begin(), hosts.end()); };
    std::map<std::set<std::string>, TestResult> seen{{as_set(healthy_), failure.result}};
    // Waiting out a hang is slow, so the first bisection of one uses only the short timeouts.
    bool retries_hangs = failure.result.kind != TestResult::Kind::hang;
    const auto fails = [&](const HostNames& hosts) {
      const auto [known, is_new] = seen.try_emplace(as_set(hosts));
      TestResult& result = known->second;
      if (is_new) result = run(test_on(hosts, layer, {failure.ranks}));
      if (result.may_be_slow && retries_hangs)
        result = run(test_on(hosts, layer, {failure.ranks, true}));
      return !result.passed();
    };
    // An intermittent failure would mislead the bisection.
    FaultIsolation isolation{FaultIsolation::Kind::group, healthy_, healthy_};
    if (!failure.is_intermittent) isolation = isolate_fault(healthy_, fails);
    retries_hangs = true;
    if (!fails(isolation.failing_set)) isolation = isolate_fault(healthy_, fails);
    failure.result = seen.at(as_set(isolation.failing_set));
    report_.problems.push_back(problem_across_hosts(layer, isolation, failure));
    exclude(report_.problems.back().blames_hosts ? isolation.blamed : healthy_);
  }

  void check_network() {
    const TestResult result = run(test_on(healthy_, Layer::network, {1}));
    if (result.passed()) return;
    const std::vector<ConnectivityFault> faults =
        explain_failed_connections(healthy_, failed_connections_in(result, healthy_.size()),
                                   std::min(healthy_.size() - 1, max_hosts_dialled));
    const bool all_have_fabrics = std::ranges::none_of(
        host_facts_, [](const HostFacts& each) { return each.text(fact::fabrics) == fact::none; });
    if (faults.empty()) check_across_hosts(Layer::network);
    for (const ConnectivityFault& fault : faults) {
      const auto& [kind, blamed, failing_set] = fault.isolation;
      if (kind == FaultIsolation::Kind::any_two && all_have_fabrics && report_.program_uses_mpi) {
        report_.notes.emplace_back("No TCP passes between the hosts, so MPI needs their fabric");
        return;
      }
      report_.problems.push_back(connectivity_problem(
          fault, runner_.command_for(test_on(failing_set, Layer::network, {1}))));
      // Leaving out one host of a pair is enough.
      exclude({blamed.begin() + (kind == FaultIsolation::Kind::pair ? 1 : 0), blamed.end()});
    }
  }

  void time_startup() {
    TestRun test = test_on({healthy_.front()}, Layer::mpi, {2, true});
    test.is_timed = true;
    if (config_.program && run(test).took > max_timed_run) return;
    report_.startup = measure_startup(harmless_variables(host_facts_, config_.environment),
                                      [&](const Variables& variables) {
                                        test.variables = variables;
                                        return run(test);
                                      });
    if (!report_.startup) return;
    report_.startup->host = healthy_.front();
    report_.startup->ranks = test.host_ranks.front().ranks;

    // Advice that would break a launch across hosts is worse than none.
    Variables& advice = report_.startup->variables;
    if (advice.empty() || healthy_.size() < 2) return;
    test = test_on(healthy_, Layer::mpi, {1, true});
    test.variables = advice;
    test.is_timed = true;
    if (!run(test).passed()) advice.clear();
  }

  const DoctorConfig& config_;
  TestRunner& runner_;
  AdaptiveTimeout timeouts_;
  std::map<std::string, Target> targets_;
  HostNames healthy_;  // The hosts that have passed every check so far.
  std::set<std::string> slow_;
  std::vector<HostFacts> host_facts_;
  std::map<std::string, HostNames> hosts_by_container_obstacle_;
  bool sends_hello_ = false;
  Report report_;
};

}  // namespace

Report run_checks(const DoctorConfig& config, TestRunner& runner) {
  return Checks(config, runner).run_all();
}

}  // namespace ramify::cmd::doctor
