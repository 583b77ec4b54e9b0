#pragma once

#include <pmix_server.h>

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "pmi/pmix/server/direct_modex.h"
#include "pmi/pmix/server/directives.h"
#include "pmi/pmix/server/modex.h"
#include "pmi/pmix/server/world_cache.h"
#include "pmi/pmix/workarounds/collective_tracker.h"

namespace ramify::pmi::pmix::server {

// The upcalls for PMIx's collectives: fence, connect, disconnect and group operations. Each becomes
// one fence of the tree among the members' hosts, which may belong to several worlds.
class Collectives {
 public:
  Collectives(EventLoop& loop, const LocalWorld& world, WorldCache& worlds, Modex& modex,
              DirectModex::RequestData request_data, std::function<void(const Error&)> on_error)
      : loop_(loop),
        world_(world),
        worlds_(worlds),
        modex_(modex),
        request_data_(std::move(request_data)),
        on_error_(std::move(on_error)) {}

  void install(pmix_server_module_t& callbacks);
  void go_on_without_lost_members() { needs_all_members_ = false; }
  void on_client_connected(Rank rank) { connected_.insert(world_.in_step(rank)); }
  void on_client_finalized(Rank rank) { connected_.erase(world_.in_step(rank)); }
  workarounds::CollectiveTracker& tracker() { return tracker_; }
  std::vector<PendingCollective> pending_collectives();
  const std::map<std::string, ProcSet>& groups() const { return groups_; }

 private:
  using Operation = workarounds::CollectiveTracker::Collective;
  using ProcArray = std::shared_ptr<std::vector<pmix_proc_t>>;
  struct Request {
    Operation collective;
    Directives directives;
    std::string blob;
    FenceKey key;  // Set once the members' worlds are known.
  };

  // libpmix calls these on its own thread, so they only copy the request and post it to the loop.
  static pmix_status_t on_fence(const pmix_proc_t* members, std::size_t count, const pmix_info_t*,
                                std::size_t, char* data, std::size_t size, pmix_modex_cbfunc_t done,
                                void* context);
  template <bool library_has_timer>
  static pmix_status_t on_connection(const pmix_proc_t* members, std::size_t count,
                                     const pmix_info_t*, std::size_t, pmix_op_cbfunc_t done,
                                     void* context);
  static pmix_status_t on_group(pmix_group_operation_t operation, char* name,
                                const pmix_proc_t* members, std::size_t count, const pmix_info_t*,
                                std::size_t, pmix_info_cbfunc_t done, void* context);

  std::optional<FenceKey> key_of(const Operation& collective) const;
  void serve_group(const std::shared_ptr<Request>& request, const ProcArray& new_members,
                   pmix_info_cbfunc_t done, void* context);
  std::size_t next_context_id(const FenceKey& key);
  void start_collective(const std::shared_ptr<Request>& request, const OnData& done);
  void enter(Request& request, const OnData& done);
  void read_commits(std::function<void(Modex::RankData)> done);

  static inline Collectives* instance = nullptr;

  EventLoop& loop_;
  const LocalWorld& world_;
  WorldCache& worlds_;
  Modex& modex_;
  DirectModex::RequestData request_data_;
  std::function<void(const Error&)> on_error_;
  workarounds::CollectiveTracker tracker_;
  std::map<std::string, ProcSet> groups_;
  bool needs_all_members_ = true;
  RankSet connected_;
  RankSet uncommitted_;  // Ranks for which libpmix is holding a request of read_commits().
  std::vector<FenceKey> broken_fences_;  // A member has left, so these can never complete.
  std::map<std::string, std::uint64_t> times_built_;  // How often each group was constructed.
};

}  // namespace ramify::pmi::pmix::server
