#include "launcher/cmd/doctor/checks.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/host_list.h"
#include "base/text.h"
#include "launcher/cmd/doctor/adaptive_timeout.h"
#include "launcher/cmd/doctor/result_parser.h"

namespace ramify::cmd::doctor {
namespace {

// Each is a search of its own, which may wait out several deadlines.
constexpr int max_searches_across = 4;
constexpr std::chrono::seconds max_timed_run{5};

// Only MPI is known to fail with some counts and pass with more.
std::vector<std::uint32_t> counts_for(Layer layer, std::uint32_t slots) {
  if (layer == Layer::mpi) return doubling_up_to(slots);
  return {layer == Layer::survey || layer == Layer::network ? 1 : slots};
}

std::vector<FailedConnection> failed_connections_in(const TestResult& result,
                                                    std::size_t host_count) {
  std::vector<FailedConnection> connections;
  for (const auto& [rank, line] : result.output) {
    if (!line.starts_with(failed_connection_prefix)) continue;
    const std::string_view rest = std::string_view(line).substr(failed_connection_prefix.size());
    const auto to = parse_number<std::size_t>(rest.substr(0, rest.find(' ')));
    const std::size_t colon = rest.find("): ");
    if (to && *to < host_count && rank < host_count && colon != npos)
      connections.push_back({rank, *to, std::string(rest.substr(colon + 3))});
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
      check_layers();
    } catch (const Interruption& interruption) {
      report_.interrupted_by = interruption.signal;
    }
    report_.program = config_.program;
    report_.why_no_mpi = config_.why_no_mpi;
    report_.differences = compare_hosts(host_facts_);
    for (const Target& target : config_.targets)
      report_.hosts.push_back({target.name, targets_[target.name].slots.value_or(0)});
    if (!slow_.empty()) {
      report_.notes.push_back(fmt::format(
          "A trial on {} took far longer than others, and passed when repeated with more time",
          fold_hosts(HostNames(slow_.begin(), slow_.end()))));
    }
    return std::move(report_);
  }

 private:
  void check_layers() {
    check(Layer::reach, false, [this](Layer) { check_reach(); });
    check(Layer::survey, false, [this](Layer) { gather_facts(); });
    for (const Layer layer : {Layer::start, Layer::pmi, Layer::pmix})
      check(layer, false, std::bind_front(&Checks::check_each_host, this));
    check(Layer::mpi, false, [this](Layer) { run_program_on_each(); });
    for (const Layer layer : {Layer::pmi, Layer::pmix})
      check(layer, true, std::bind_front(&Checks::check_across_hosts, this));
    check(Layer::network, true, [this](Layer) { check_network(); });
    check(Layer::mpi, true, std::bind_front(&Checks::check_across_hosts, this));
    if (report_.problems.empty() && report_.program_uses_mpi) time_startup();
  }

  void check(Layer layer, bool is_across, const std::function<void(Layer)>& body) {
    using State = Report::Check::State;
    const bool is_skipped = healthy_.size() < (is_across ? 2 : 1) ||
                            (layer == Layer::mpi && config_.why_no_mpi) ||
                            (layer == Layer::network && config_.hosts_are_virtual);
    const std::size_t known = report_.problems.size();
    if (!is_skipped) body(layer);
    const State state = report_.problems.size() > known ? State::failed : State::passed;
    report_.checks.push_back({layer, is_across, is_skipped ? State::skipped : state});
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

  void exclude(const std::set<std::string>& hosts) {
    std::erase_if(healthy_, [&](const std::string& host) { return hosts.contains(host); });
  }

  void record(Layer layer, std::span<const HostFailure> failures) {
    std::ranges::move(problems_on_hosts(layer, failures, healthy_.size()),
                      std::back_inserter(report_.problems));
    std::set<std::string> failed;
    for (const HostFailure& each : failures) failed.insert(each.host);
    exclude(failed);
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

  void gather_facts() {
    for (const auto& [host, result] : check_each_host(Layer::survey)) {
      Target& target = targets_[host];
      HostFacts& found = host_facts_.emplace_back(HostFacts::read(host, result));
      found.configured = target.configured;
      // It takes two ranks to show that they find each other.
      const std::size_t sharers = config_.hosts_are_virtual ? targets_.size() : 1;
      const auto cpus = static_cast<std::uint32_t>(found.amount(fact::cpus) / sharers);
      if (!target.slots) target.slots = std::max(cpus, 2U);
      if (config_.program) continue;
      sends_hello_ |= found.text(fact::program) == fact::missing;
      found.facts.erase(fact::program);
    }
  }

  void run_program_on_each() {
    std::set<std::string> traced(healthy_.begin(), healthy_.end());
    check_each_host(Layer::mpi);
    for (const Problem& problem : report_.problems) {
      if (problem.result.kind != TestResult::Kind::hang || problem.ranks > 1U) continue;
      for (const std::string& host : problem.hosts) traced.erase(host);
    }
    if (traced.size() > 1) trace_libraries(traced);
  }

  // Hosts on which the program fails take part, since a library may be why.
  void trace_libraries(const std::set<std::string>& hosts) {
    std::vector<TestRun> tests;
    std::vector<HostFacts*> owners;
    for (HostFacts& each : host_facts_) {
      if (!hosts.contains(each.host)) continue;
      // With all the patience that there is, since nothing would repeat it.
      tests.push_back(test_on({each.host}, Layer::libraries, {1, true}));
      owners.push_back(&each);
    }
    for (std::size_t i = 0; const TestResult& result : run(tests))
      owners[i++]->add_libraries(result);
  }

  // Hosts go in step, so that each is judged by how long the others take for the same. Returns the
  // last outcomes of those that pass.
  std::vector<std::pair<std::string, TestResult>> check_each_host(Layer layer) {
    std::vector<RankCountSearch> searches;
    for (const std::string& host : healthy_)
      searches.emplace_back(counts_for(layer, slots_of(host)));
    for (;;) {
      std::vector<TestRun> tests;
      std::vector<std::pair<RankCountSearch*, RankCountSearch::Step>> owners;
      for (std::size_t i = 0; i < searches.size(); ++i) {
        if (const auto step = searches[i].next()) {
          tests.push_back(test_on({healthy_[i]}, layer, *step));
          owners.emplace_back(&searches[i], *step);
        }
      }
      if (tests.empty()) break;
      auto results = run(tests);
      for (std::size_t i = 0; i < owners.size(); ++i)
        owners[i].first->record(owners[i].second, std::move(results[i]));
    }

    std::vector<std::pair<std::string, TestResult>> passes;
    std::vector<HostFailure> failures;
    for (std::size_t i = 0; i < searches.size(); ++i) {
      if (auto failure = searches[i].failure()) {
        failures.push_back({healthy_[i], std::move(*failure)});
        continue;
      }
      passes.emplace_back(healthy_[i], searches[i].top_outcome());
      if (searches[i].was_slow()) slow_.insert(healthy_[i]);
    }
    record(layer, failures);
    return passes;
  }

  void check_across_hosts(Layer layer) {
    for (int search = 0; search < max_searches_across && healthy_.size() > 1; ++search) {
      const auto slots = [this](const std::string& host) { return slots_of(host); };
      RankCountSearch count_search(counts_for(layer, slots(std::ranges::max(healthy_, {}, slots))));
      while (const auto step = count_search.next())
        count_search.record(*step, run(test_on(healthy_, layer, *step)));
      const auto failure = count_search.failure();
      if (!failure) return;
      blame(layer, *failure);
    }
  }

  void blame(Layer layer, const RankCountSearch::Failure& failure) {
    const auto as_set = [](const HostNames& hosts) { return std::set(hosts.begin(), hosts.end()); };
    std::map<std::set<std::string>, TestResult> seen{{as_set(healthy_), failure.result}};
    // Hangs are costly to wait out, so a search for one begins with short deadlines.
    bool retries_hangs = failure.result.kind != TestResult::Kind::hang;
    const auto fails = [&](const HostNames& hosts) {
      const auto [known, is_new] = seen.try_emplace(as_set(hosts));
      TestResult& result = known->second;
      if (is_new) result = run(test_on(hosts, layer, {failure.ranks}));
      if (result.may_be_slow && retries_hangs)
        result = run(test_on(hosts, layer, {failure.ranks, true}));
      return !result.passed();
    };
    // What does not fail every time would mislead the search.
    FaultIsolation isolation = failure.is_intermittent
                                   ? FaultIsolation{FaultIsolation::Kind::group, healthy_, healthy_}
                                   : isolate_fault(healthy_, fails);
    retries_hangs = true;
    if (!fails(isolation.failing_set)) isolation = isolate_fault(healthy_, fails);
    report_.problems.push_back(
        problem_across_hosts(layer, isolation, failure, seen.at(as_set(isolation.failing_set))));
    exclude(as_set(report_.problems.back().blames_hosts ? isolation.blamed : healthy_));
  }

  void check_network() {
    const HostNames hosts = healthy_;
    const TestResult result = run(test_on(hosts, Layer::network, {1}));
    if (result.passed()) return;
    const std::vector<ConnectivityFault> faults =
        explain_failed_connections(hosts, failed_connections_in(result, hosts.size()),
                                   std::min(hosts.size() - 1, max_hosts_dialled));
    if (faults.empty()) check_across_hosts(Layer::network);
    for (const ConnectivityFault& fault : faults) {
      const auto& [kind, blamed, failing_set] = fault.isolation;
      if (kind == FaultIsolation::Kind::any_two && all_have_fabrics() && report_.program_uses_mpi) {
        report_.notes.emplace_back("No TCP passes between the hosts, so MPI needs their fabric");
        return;
      }
      report_.problems.push_back(connectivity_problem(
          fault, runner_.command_for(test_on(failing_set, Layer::network, {1}))));
      // One of a pair is enough to leave out.
      exclude({blamed.begin() + (kind == FaultIsolation::Kind::pair ? 1 : 0), blamed.end()});
    }
  }

  bool all_have_fabrics() const {
    return std::ranges::none_of(
        host_facts_, [](const HostFacts& each) { return each.text(fact::fabrics) == fact::none; });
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
  HostNames healthy_;  // Those that have passed everything so far.
  std::set<std::string> slow_;
  std::vector<HostFacts> host_facts_;
  bool sends_hello_ = false;
  Report report_;
};

}  // namespace

Report run_checks(const DoctorConfig& config, TestRunner& runner) {
  return Checks(config, runner).run_all();
}

}  // namespace ramify::cmd::doctor
