#include "test/sim/run.h"

#include <csignal>

#include "test/sim/host.h"
#include "test/sim/root.h"

namespace ramify::sim {
namespace {

constexpr Nanos stall_time = 1s;
// A silence, the grace, and the wait for SIGKILL to be confirmed.
constexpr Nanos max_ending_time = 31s;

class Run {
 public:
  explicit Run(const Scenario& scenario) : scenario_(scenario) {
    simulation_.unreachable = observed_.faulty = lost_ = scenario.down_from_the_start;
  }

  RunResult simulate();

 private:
  Member& start_host(Range subtree);
  void inject(const Fault& fault);
  void check_success() const;
  void check_failure() const;
  void check_healing();
  void check_survival();

  const Scenario& scenario_;
  Simulation simulation_{scenario_, std::bind_front(&Run::start_host, this)};
  Observations observed_{.rounds = std::vector<RoundSeen>(scenario_.rounds),
                         .dead_ranks = [this]() -> auto& { return root_.dead_ranks(); }};
  std::vector<std::unique_ptr<Host>> hosts_{scenario_.hosts};
  std::vector<std::unique_ptr<Host>> duplicates_;  // A host's other agents, which run no ranks.
  Root root_{simulation_};

  std::set<std::uint32_t> dying_;  // Hosts whose rank is to die when it starts.
  std::set<std::uint32_t> hung_;
  std::set<std::uint32_t> lost_;
  Nanos last_fault_{};
};

Member& Run::start_host(Range subtree) {
  auto& host = hosts_[subtree.first];
  require(!host || scenario_.heals(), "host {} was started twice", subtree.first);
  // An agent that had stalled before it read its plan starts its children late.
  if (observed_.started.contains(subtree.first))
    return *duplicates_.emplace_back(std::make_unique<Host>(simulation_, subtree, observed_));
  if (host) duplicates_.push_back(std::move(host));
  host = std::make_unique<Host>(simulation_, subtree, observed_);
  if (dying_.contains(subtree.first)) host->kill_a_rank();
  if (hung_.contains(subtree.first)) host->hang_a_rank();
  return *host;
}

void Run::inject(const Fault& fault) {
  Host* host = hosts_[fault.host].get();
  if (!root_.is_alive() || (host && !host->is_alive())) return;
  last_fault_ = simulation_.queue.now();
  if (fault.kind != Fault::Kind::host_stalls) observed_.faulty.insert(fault.host);
  if (fault.kind == Fault::Kind::host_stalls) {
    if (host) host->stall(stall_time);
  } else if (fault.kind == Fault::Kind::rank_dies) {
    host ? host->kill_a_rank() : void(dying_.insert(fault.host));
  } else if (fault.kind == Fault::Kind::rank_hangs) {
    hung_.insert(fault.host);
    if (host) host->hang_a_rank();
  } else if (fault.kind == Fault::Kind::agent_dies) {
    lost_.insert(fault.host);
    host ? host->exit() : void(simulation_.unreachable.insert(fault.host));
  } else if (fault.kind == Fault::Kind::link_falls_silent) {
    lost_.insert(fault.host);
    host ? host->silence_parent_link() : void(simulation_.unresponsive.insert(fault.host));
  } else {
    lost_.insert(fault.host);
    simulation_.unresponsive.insert(fault.host);
    if (host) host->cut_off();
    if (host && fault.kind == Fault::Kind::host_crashes) host->exit();
  }
}

RunResult Run::simulate() {
  bool has_ended = false;
  do {
    if (!root_.is_alive() && !std::exchange(has_ended, true) && scenario_.heals()) check_healing();
    for (const Fault& fault : scenario_.faults) {
      if (fault.before_event == simulation_.queue.events()) inject(fault);
    }
  } while (simulation_.queue.step());

  require(!root_.is_alive(), "the step never ended");
  for (std::size_t i = 0; i < hosts_.size(); ++i)
    require(!hosts_[i] || !hosts_[i]->is_alive(), "the agent on host {} outlived the step", i);
  for (const auto& host : duplicates_)
    require(!host->is_alive(), "a host's second agent outlived the step");
  if (scenario_.survives) {
    check_survival();
  } else {
    root_.result().status == 0 ? check_success() : check_failure();
  }
  std::set<std::uint32_t> down = simulation_.unreachable;
  down.merge(simulation_.unresponsive);
  const RoundSeen& first_round = observed_.rounds.front();
  return {root_.result().status,      first_round.last_release,
          first_round.last_get,       root_.end(),
          simulation_.busiest_link,   root_.peak_bytes_held(),
          simulation_.queue.events(), simulation_.trace,
          root_.result().reason,      root_.result().host,
          root_.lost_hosts(),         down};
}

void Run::check_success() const {
  for (std::size_t i = 0; i < hosts_.size(); ++i) {
    require(hosts_[i] && hosts_[i]->has_finished() && !hosts_[i]->dead_rank(),
            "the step succeeded, but the ranks of host {} did not", i);
  }
  require(scenario_.heals() || root_.bytes_read() == scenario_.output_per_host * scenario_.hosts,
          "the step succeeded with {} bytes of its output", root_.bytes_read());
}

// This holds at the moment when the next attempt could start.
void Run::check_healing() {
  for (std::uint32_t host = 0; host < scenario_.hosts; ++host) {
    if (root_.lost_hosts().contains(host)) {
      require(lost_.contains(host), "the blame is wrong: host {} is healthy, but was lost", host);
      continue;
    }
    require(!hosts_[host] || !hosts_[host]->has_running_ranks(),
            "the ranks of host {} outlived their attempt", host);
    require(!hosts_[host] || !hosts_[host]->has_finished() ||
                root_.bytes_from(host) == scenario_.output_per_host,
            "output of host {} is lost or repeated", host);
  }
}

void Run::check_survival() {
  const RankSet& dead = root_.dead_ranks();
  const bool are_all_dead = dead.size() == scenario_.hosts * scenario_.ranks_per_host;
  require(
      root_.result().reason != EndReason::timed_out && (root_.result().status != 0) == are_all_dead,
      "the step did not survive: {}", root_.result().message);
  for (std::uint32_t host = 0; host < scenario_.hosts; ++host) {
    if (root_.lost_hosts().contains(host)) continue;
    const RankSet ranks({host * scenario_.ranks_per_host, (host + 1) * scenario_.ranks_per_host});
    RankSet killed;
    if (const auto rank = hosts_[host]->dead_rank()) killed.insert(*rank);
    require((dead & ranks) == killed, "the wrong ranks of host {} count as dead", host);
    require(killed == ranks || hosts_[host]->has_finished(), "the ranks of host {} did not finish",
            host);
  }
}

void Run::check_failure() const {
  const StepResult& result = root_.result();
  const std::string& message = result.message.empty() ? root_.last_notice() : result.message;
  std::set<std::uint32_t> named;
  for (std::uint32_t host = 0; host < scenario_.hosts; ++host) {
    if (message.find(Root::host_name(host)) != std::string::npos) named.insert(host);
  }
  if (result.reason == EndReason::timed_out) {
    const auto is_at_fault = [&](std::uint32_t host) {
      return hung_.contains(host) || lost_.contains(host);
    };
    require(!hung_.empty() && !named.empty() && std::ranges::all_of(named, is_at_fault),
            "the blame is wrong: {}", message);
    return;
  }
  const bool is_right =
      result.rank ? hosts_[number(*result.host)]->dead_rank() == result.rank &&
                        result.status == status::killed_by(SIGSEGV)
                  : std::ranges::any_of(named, [&](auto host) { return lost_.contains(host); });
  require(is_right, "the blame is wrong: {}", message);
  // Starting a deep tree, and reading the output, take their own time.
  const bool is_fast = !scenario_.heals() && scenario_.output_per_host == 0 &&
                       scenario_.costs.login <= 1ms && scenario_.costs.bytes_per_second > 1e9;
  require(!is_fast || root_.end() < last_fault_ + max_ending_time + stall_time,
          "the step ended {} s after its last fault", (root_.end() - last_fault_) / 1s);
}

}  // namespace

RunResult run(const Scenario& scenario) { return Run(scenario).simulate(); }

}  // namespace ramify::sim
