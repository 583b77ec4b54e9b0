#pragma once

#include <pmix_server.h>

#include <map>
#include <string>

#include "base/event_loop.h"
#include "pmi/pmix/server/registration.h"
#include "pmi/pmix/server/world_cache.h"

namespace ramify::pmi::pmix::server {

// What PMIx_Query_info is answered from.
struct QueryContext {
  EventLoop& loop;
  const LocalWorld& job;
  const Settings& settings;
  const WorldCache& worlds;
  const std::map<std::string, ProcSet>& groups;  // Those with members on this host.
  const std::map<Rank, pid_t>& running;          // This host's ranks.
};

void install_queries(pmix_server_module_t& callbacks, QueryContext sources);

}  // namespace ramify::pmi::pmix::server
