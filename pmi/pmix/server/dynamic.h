#pragma once

#include <pmix_server.h>

#include "base/event_loop.h"
#include "pmi/pmix/server/world_cache.h"

namespace ramify::pmi::pmix::server {

struct DynamicContext {
  EventLoop& loop;
  LauncherRpc& rpc;
  WorldCache& worlds;
  const RankEvents& events;
};

// Fills in spawn, publish, lookup and unpublish, which become errands for the launcher.
void install_dynamic(pmix_server_module_t& callbacks, DynamicContext sources);

}  // namespace ramify::pmi::pmix::server
