#pragma once

#include <pmix_server.h>

#include <map>
#include <string>

#include "base/event_loop.h"
#include "pmi/pmix_job.h"
#include "pmi/pmix_worlds.h"

namespace ramify::pmi {

// What PMIx_Query_info is answered from.
struct PmixQuerySources {
  EventLoop& loop;
  const Job& job;
  const PmixSettings& settings;
  const PmixWorlds& worlds;
  const std::map<std::string, PmixMembers>& groups;  // Those with members on this host.
  const std::map<Rank, pid_t>& running;              // This host's ranks.
};

void serve_queries(pmix_server_module_t& callbacks, PmixQuerySources sources);

}  // namespace ramify::pmi
