#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmi/launcher_rpc.h"
#include "pmi/pmix/proc_set.h"

namespace ramify::pmi::pmix::server {

// A cache of the other worlds that this host's ranks communicate with. The launcher is asked about
// a world when a rank first names it, so a step that spawns nothing pays nothing.
class WorldCache {
 public:
  // Ranks and hosts are numbered as in the step.
  struct Members {
    RankSet ranks;
    HostSet hosts;
  };

  WorldCache(const LocalWorld& own, LauncherRpc& rpc) : own_(own), rpc_(rpc) {}

  // Also registers the world with libpmix, which must be running.
  void add(const proto::World& world);
  // Removes the world that ran on these hosts.
  void forget(Range hosts);
  // `then` runs when the worlds of these processes are known, or known not to exist.
  void resolve(const ProcSet& processes, const std::function<void()>& then);

  const World* find(const std::string& name_space) const;
  // Unset if any of the processes is unknown.
  std::optional<Members> members(const ProcSet& processes) const;
  std::vector<std::string> name_spaces() const;
  // `host` is numbered as in the step.
  std::string host_name(HostId host) const;

 private:
  const LocalWorld& own_;
  LauncherRpc& rpc_;
  std::map<std::string, World> others_;
};

}  // namespace ramify::pmi::pmix::server
