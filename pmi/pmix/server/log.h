#pragma once

#include <pmix_server.h>

#include "base/event_loop.h"
#include "pmi/local_world.h"

namespace ramify::pmi::pmix::server {

// Open MPI 5 prints no error itself. It hands each to PMIx_Log, and the launcher must show it.
void install_log(pmix_server_module_t& callbacks, EventLoop& loop, const LocalWorld& world,
                 const RankEvents& events);

}  // namespace ramify::pmi::pmix::server
