#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "base/os/signals.h"
#include "launcher/node/keeper.h"
#include "launcher/node/resource_map.h"

namespace ramify::node {

// A node daemon's keepers. One whose step has ended waits a moment for another, which then costs no
// fork of the daemon and finds its code and memory warm.
class KeeperPool {
 public:
  enum class Work { scripts, agents };

  KeeperPool(EventLoop& loop, os::Signals& signals, const ResourceMap& resource_map);
  KeeperPool(const KeeperPool&) = delete;
  KeeperPool& operator=(const KeeperPool&) = delete;

  // Each lasting keeper takes a descriptor, and the daemon keeps enough of those for its scripts.
  bool has_room_for_agent() const;
  // An idle keeper, or else a new one, which awaits begin_step(). A keeper runs on its script's
  // CPUs, so one that has just had the same `cpus` is preferred.
  Result<Keeper*> take(Work work, const CpuSet& cpus = {});
  // A keeper that runs `body` and exits. It has `connection` as its standard input and output, or
  // else a channel.
  Result<Keeper*> fork(const std::function<int()>& body, const Fd& connection = {});
  // The step has ended, or has been given up on. The Keeper may be destroyed.
  void release(Keeper& keeper, bool may_be_reused);

  std::set<pid_t> pids() const;

 private:
  // A fork costs a thousandth of this, so waiting longer would gain nothing.
  static constexpr Duration idle_timeout{1000};

  struct Entry {
    Entry(EventLoop& loop, pid_t pid, Fd channel, const Fd& usage_file)
        : keeper(loop, pid, std::move(channel), usage_file) {}

    Keeper keeper;
    Work work = Work::scripts;
    CpuSet cpus;
    TimePoint idle_since;
  };

  void on_exit(pid_t pid, int wait_status, const rusage& used);
  void remove(pid_t pid);
  void expire();

  EventLoop& loop_;
  os::Signals& signals_;
  const ResourceMap& resource_map_;
  std::map<pid_t, std::unique_ptr<Entry>> entries_;
  std::vector<pid_t> idle_;  // The one that has waited longest comes first.
  Timer next_expiry_{loop_};
};

}  // namespace ramify::node
