#include "launcher/node/keeper_pool.h"

#include <unistd.h>

#include <algorithm>
#include <system_error>
#include <utility>

#include "launcher/agent/keeper.h"
#include "launcher/node/batch_step.h"
#include "launcher/node/keeper_channel.h"
#include "launcher/node/lasting_agent.h"
#include "launcher/overlay/launch_listener.h"

namespace ramify::node {

KeeperPool::KeeperPool(EventLoop& loop, os::Signals& signals, const ResourceMap& resource_map)
    : loop_(loop), signals_(signals), resource_map_(resource_map) {}

bool KeeperPool::has_room_for_agent() const {
  return entries_.size() < overlay::max_jobs_for(sysconf(_SC_OPEN_MAX));
}

Result<Keeper*> KeeperPool::take(Work work, const CpuSet& cpus) {
  Entry* best = nullptr;
  for (const pid_t pid : idle_) {
    Entry& entry = *entries_.at(pid);
    if (entry.work != work || !entry.keeper.takes_another_step()) continue;
    if (!best || entry.cpus == cpus || best->cpus != cpus) best = &entry;
  }
  if (best) {
    std::erase(idle_, best->keeper.pid());
  } else {
    auto forked = fork([this, work] {
      return work == Work::scripts ? keep_scripts(resource_map_) : keep_agents(resource_map_);
    });
    if (!forked) return forked;
    best = entries_.at((*forked)->pid()).get();
  }
  best->work = work;
  best->cpus = cpus;
  return &best->keeper;
}

Result<Keeper*> KeeperPool::fork(const std::function<int()>& body, const Fd& connection) try {
  const Fd usage_file = agent::SharedUsage::make_file();
  SocketPair channel = connection ? SocketPair() : make_channel();
  const auto pid = connection ? agent::fork_keeper(connection, connection, body, usage_file)
                              : agent::fork_keeper(channel.theirs, open_null(), body, usage_file);
  if (!pid) return fail(pid.error());
  signals_.on_exit(*pid, std::bind_front(&KeeperPool::on_exit, this, *pid));
  auto& entry = entries_[*pid];
  entry = std::make_unique<Entry>(loop_, *pid, std::move(channel.ours), usage_file);
  return &entry->keeper;
} catch (const std::system_error& error) {
  return fail("the daemon of {} {}. Check 'ulimit -Hn' there", resource_map_.config().node(),
              error.what());
}

void KeeperPool::release(Keeper& keeper, bool may_be_reused) {
  if (!may_be_reused || !keeper.takes_another_step()) return remove(keeper.pid());
  entries_.at(keeper.pid())->idle_since = Clock::now();
  idle_.push_back(keeper.pid());
  if (!next_expiry_.pending()) expire();
}

std::set<pid_t> KeeperPool::pids() const {
  std::set<pid_t> all;
  for (const auto& [pid, entry] : entries_) all.insert(pid);
  return all;
}

// A keeper that has a step is released by its job, in answer to the step's end.
void KeeperPool::on_exit(pid_t pid, int wait_status, const rusage& used) {
  if (std::ranges::count(idle_, pid) > 0) return remove(pid);
  entries_.at(pid)->keeper.on_exit(wait_status, used);
}

void KeeperPool::remove(pid_t pid) {
  signals_.forget(pid);
  std::erase(idle_, pid);
  entries_.erase(pid);
}

void KeeperPool::expire() {
  while (!idle_.empty()) {
    const TimePoint deadline = entries_.at(idle_.front())->idle_since + idle_timeout;
    if (Clock::now() < deadline) return next_expiry_.at(deadline, [this] { expire(); });
    remove(idle_.front());
  }
}

}  // namespace ramify::node
