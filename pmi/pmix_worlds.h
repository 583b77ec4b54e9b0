#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmi/errands.h"
#include "pmi/pmix_members.h"

namespace ramify::pmi {

// The worlds that this host's ranks have dealings with. The launcher is asked about another when a
// rank first names it, so a step that spawns nothing pays nothing.
class PmixWorlds {
 public:
  // By their numbers in the step.
  struct Members {
    RankSet ranks;
    HostSet hosts;
  };

  PmixWorlds(const Job& job, Errands& errands) : job_(job), errands_(errands) {}

  // Tells libpmix too, which must be running.
  void learn(const wire::World& world);
  // The world on these hosts is gone.
  void forget(Range hosts);
  // `then` runs when the worlds of these processes are known, or known not to exist.
  void meet(const PmixMembers& processes, const std::function<void()>& then);

  const World* find(const std::string& name_space) const;
  // Nothing, if any of them is unknown.
  std::optional<Members> members(const PmixMembers& processes) const;
  std::vector<std::string> name_spaces() const;
  // By its number in the step.
  std::string host_name(HostId host) const;

 private:
  const Job& job_;
  Errands& errands_;
  std::map<std::string, World> others_;
};

}  // namespace ramify::pmi
