#include "test/sim/restarts.h"

#include <algorithm>

#include "launcher/step/restart_planner.h"
#include "test/sim/event_queue.h"

namespace ramify::sim {
namespace {

spec::JobSpec job_spec_of(const Scenario& step) {
  spec::JobSpec job_spec;
  job_spec.tasks.programs = {{.command = {"simulated"}}};
  job_spec.policy.restart.restarts = step.restarts;
  job_spec.resources.request.set_min_nodes(step.min_hosts);
  job_spec.resources.request.set_max_nodes(step.min_hosts > 0 ? step.hosts : 0);
  return job_spec;
}

spec::Allocation allocation_of(const Scenario& step) {
  spec::Allocation allocation;
  for (std::uint32_t i = 0; i < step.hosts + step.spares; ++i) {
    (i < step.hosts ? allocation.nodes : allocation.spares)
        .push_back({.name = fmt::format("m{}", i), .slots = step.ranks_per_host});
  }
  return allocation;
}

class Attempts {
 public:
  explicit Attempts(const Scenario& step) : step_(step) {}

  StepOutcome run_all() {
    while (plan_next(run_next())) continue;
    return outcome_;
  }

 private:
  RunResult run_next();
  bool plan_next(const RunResult& last);

  const Scenario& step_;
  spec::JobSpec job_spec_ = job_spec_of(step_);
  spec::Allocation allocation_ = allocation_of(step_);
  step::RestartPlanner planner_{job_spec_, allocation_,
                                spec::place_ranks(job_spec_, allocation_).value()};
  Random random_{step_.seed + 1};
  std::set<std::string> down_;
  std::set<std::string> lost_;
  std::map<std::string, unsigned> failures_;
  StepOutcome outcome_;
};

RunResult Attempts::run_next() {
  const std::vector<std::string>& hosts = planner_.placement().hosts;
  Scenario attempt = step_;
  attempt.seed += std::uint64_t{outcome_.attempts} << 32U;
  attempt.hosts = static_cast<std::uint32_t>(hosts.size());
  if (outcome_.attempts++ == 0 || random_.one_in(2))
    add_several_faults(attempt, run(attempt).events);
  for (std::uint32_t host = 0; host < attempt.hosts; ++host) {
    if (down_.contains(hosts[host])) attempt.down_from_the_start.insert(host);
  }
  RunResult result = run(attempt);
  outcome_.status = result.status;
  outcome_.hosts_lost += static_cast<std::uint32_t>(result.reported_lost.size());
  return result;
}

bool Attempts::plan_next(const RunResult& last) {
  const std::vector<std::string> hosts = planner_.placement().hosts;
  for (const std::uint32_t host : last.down) down_.insert(hosts[host]);
  for (const std::uint32_t host : last.reported_lost) {
    lost_.insert(hosts[host]);
    planner_.on_host_lost(hosts[host]);
  }
  const bool is_due = last.status != 0 && outcome_.attempts <= step_.restarts;
  require(planner_.wants_restart({.status = last.status, .reason = last.reason}) == is_due,
          "attempt {} has ended with {}, and the restart is wrong", outcome_.attempts, last.status);
  if (!is_due) return false;

  // A spare may go down while it waits, unnoticed.
  const std::vector<spec::Node>& spares = planner_.allocation().spares;
  if (!spares.empty() && random_.one_in(4)) down_.insert(spares.front().name);
  const std::size_t usable = hosts.size() - last.reported_lost.size() + spares.size();
  const std::size_t needed = step_.min_hosts > 0 ? step_.min_hosts : step_.hosts;
  const auto culprit = last.culprit ? std::optional(hosts[number(*last.culprit)]) : std::nullopt;
  if (culprit) ++failures_[*culprit];
  const bool goes_on = planner_.plan_restart(culprit).has_value();
  require(goes_on == (usable >= needed),
          "{} hosts are usable of {} needed, but the restart is wrong", usable, needed);
  if (!goes_on) return false;

  const std::vector<std::string>& next = planner_.placement().hosts;
  require(next.size() >= needed &&
              planner_.placement().layout.size() == next.size() * step_.ranks_per_host,
          "the next attempt has the wrong size");
  for (const std::string& host : hosts) {
    const bool is_kept = std::ranges::count(next, host) == 1;
    require(lost_.contains(host) ? !is_kept : is_kept || failures_[host] >= 2,
            "the blame is wrong: {} is {}", host, is_kept ? "kept" : "left out");
  }
  return true;
}

}  // namespace

StepOutcome run_attempts(const Scenario& step) { return Attempts(step).run_all(); }

}  // namespace ramify::sim
