#pragma once

#include <pmix_server.h>

#include <functional>
#include <map>
#include <string>
#include <utility>

#include "base/event_loop.h"
#include "pmi/pmix/server/world_cache.h"

namespace ramify::pmi::pmix::server {

// Carries the events of PMIx_Notify_event between hosts. libpmix delivers them only to the clients
// of its own host, and builds PMIx_Group_invite and PMIx_Group_join on them.
class Events {
 public:
  using SendEvent = std::function<void(HostId, const proto::PmixEvent&)>;

  Events(EventLoop& loop, const LocalWorld& world, WorldCache& worlds, SendEvent send)
      : loop_(loop), world_(world), worlds_(worlds), send_(std::move(send)) {}

  void install(pmix_server_module_t& callbacks);
  // Gives another host's event to libpmix, which must be running.
  static void deliver(const proto::PmixEvent& event);
  // Tells this host's ranks of each dead one, as soon as libpmix is running.
  void announce_deaths(const std::string& name_space, const RankSet& ranks);
  // libpmix is running.
  void start();

 private:
  // libpmix calls this on its own thread.
  static pmix_status_t on_notify(pmix_status_t code, const pmix_proc_t* source,
                                 pmix_data_range_t range, pmix_info_t* info, std::size_t count,
                                 pmix_op_cbfunc_t, void*);
  void forward(const proto::PmixEvent& event, ProcSet targets);

  static inline Events* instance = nullptr;

  EventLoop& loop_;
  const LocalWorld& world_;
  WorldCache& worlds_;
  SendEvent send_;
  bool has_started_ = false;
  std::map<std::string, RankSet> unannounced_;  // By namespace.
};

}  // namespace ramify::pmi::pmix::server
