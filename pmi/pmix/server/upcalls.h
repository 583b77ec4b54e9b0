#pragma once

// The upcalls by which libpmix asks its host to spawn, publish, log and answer queries. libpmix
// makes them on its own thread, so each only copies its request and posts it to the event loop.

#include <pmix_server.h>

#include <map>
#include <optional>
#include <string>

#include "base/event_loop.h"
#include "pmi/pmix/server/registration.h"
#include "pmi/pmix/server/world_cache.h"

namespace ramify::pmi::pmix::server {

struct UpcallContext {
  EventLoop& loop;
  const LocalWorld& world;
  const Settings& settings;
  LauncherRpc& rpc;
  const RankEvents& events;
  WorldCache& worlds;
  const std::map<std::string, ProcSet>& groups;  // The groups with members on this host.
  const std::map<Rank, pid_t>& running;          // This host's ranks.
};

// This is global because libpmix passes no pointer of ours to an upcall.
inline std::optional<UpcallContext> upcall_context;

void install_dynamic(pmix_server_module_t& callbacks);  // Spawn, publish, lookup and unpublish.
void install_log(pmix_server_module_t& callbacks);
void install_queries(pmix_server_module_t& callbacks);

}  // namespace ramify::pmi::pmix::server
