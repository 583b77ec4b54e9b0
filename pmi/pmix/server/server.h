#pragma once

#include <sys/types.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/collective.h"
#include "base/event_loop.h"
#include "pmi/launcher_rpc.h"
#include "pmi/pmix/release.h"
#include "pmi/pmix/server/registration.h"

namespace ramify::pmi::pmix::server {

// The PMIx server of one host. The agent is the "host" of OpenPMIx's server library, which talks to
// the clients on its own threads; every function here runs on the event loop. libpmix's state is
// global, so a process has at most one Server. It must exit without destroying it, since libpmix is
// never shut down.
class Server {
 public:
  struct Context {
    EventLoop& loop;
    Collective& collective;
    LauncherRpc& rpc;
    const RankEvents& events;
    std::function<void(HostId, Bytes)> send_message;
    std::function<void(const Error&)> on_error;  // A fatal error of the server.
    std::function<void(std::string)> log;        // For -v.
  };

  static Result<std::unique_ptr<Server>> start(const LocalWorld& world, Settings settings,
                                               Context context);
  virtual ~Server() = default;

  // The NAME=VALUE entries by which a rank finds this server.
  virtual std::vector<std::string> environment_for(Rank rank) const = 0;
  virtual void on_message(HostId from, std::string_view message) = 0;
  virtual void on_rank_start(Rank rank, pid_t pid) = 0;
  virtual void on_rank_exit(Rank rank) = 0;
  // In a step that survives. The ranks are numbered as in their world.
  virtual void on_deaths(const std::string& name_space, const RankSet& ranks) = 0;
  virtual void on_hosts_lost(const HostSet& hosts) = 0;
  // Call this when the agents of a spawned world have been shut down.
  virtual void forget_world(Range hosts) = 0;
  virtual std::vector<PendingCollective> pending_collectives() = 0;
};

}  // namespace ramify::pmi::pmix::server
