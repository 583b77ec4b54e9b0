#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/collective.h"
#include "base/step_result.h"
#include "launcher/spec/messages.pb.h"
#include "launcher/step/worlds.h"

namespace ramify::step {

// Knows which ranks and hosts a step that survives has lost. It tells the agents, prints deaths
// that are alike in one message, and decides the step's status. It does no I/O and reads no clock.
class DeathTracker {
 public:
  struct Actions {
    std::function<void(const proto::AgentCommand&)> announce;
    std::function<void(const std::string& message, EndReason)> print;
  };

  // With `counts_all`, even a rank that was killed or lost gives the step its status.
  DeathTracker(const Worlds& worlds, bool counts_all, Actions actions)
      : worlds_(worlds), counts_all_(counts_all), actions_(std::move(actions)) {}

  // A rank's first death is the one that counts.
  void on_death(const StepResult& death, TimePoint now);
  void on_host_lost(const StepResult& loss, bool had_ranks, TimePoint now);
  // New agents must learn of the hosts that were lost before they started.
  void on_tree_linked(TimePoint now);

  const RankSet& dead_ranks() const { return dead_; }
  const HostSet& lost_hosts() const { return lost_; }
  // The members of a fence on which no rank is left to enter it.
  HostSet excused_from(const FenceKey& fence) const;

  // The step is ending. This prints what is pending, and nothing more is announced.
  void stop();
  // Once all ranks have ended, the failure that the deaths amount to.
  std::optional<StepResult> failure() const;

  // When tick() is next due.
  std::optional<TimePoint> deadline() const;
  void tick(TimePoint now);

 private:
  struct Group {
    StepResult first;
    RankSet ranks;
    HostSet hosts;
  };

  void add(const StepResult& cause, const RankSet& ranks, TimePoint now);
  void announce();
  void print_groups();
  std::string describe(const Group& group) const;

  const Worlds& worlds_;
  bool counts_all_;
  Actions actions_;
  RankSet dead_;
  HostSet lost_;
  HostSet hosts_with_deaths_;
  std::optional<StepResult> first_;
  std::optional<StepResult> worst_;  // Of those that count for the status.

  std::map<const pmi::World*, RankSet> unannounced_;
  std::optional<TimePoint> announce_at_;
  std::vector<Group> unprinted_;
  TimePoint first_unprinted_at_;
  std::optional<TimePoint> print_at_;
};

}  // namespace ramify::step
