#pragma once

#include <pmix_server.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/event_loop.h"
#include "pmi/modex.h"
#include "pmi/pmix_arrivals.h"
#include "pmi/pmix_commits.h"
#include "pmi/pmix_directives.h"
#include "pmi/pmix_worlds.h"

namespace ramify::pmi {

// PMIx's fences, connections and groups. Each is one fence of the tree among its members' hosts,
// in whichever worlds they are.
class PmixCollectives {
 public:
  PmixCollectives(EventLoop& loop, const Job& job, PmixWorlds& worlds, Modex& modex,
                  PmixFetcher::AskLibrary ask_library, std::function<void(const Error&)> failed)
      : loop_(loop),
        job_(job),
        worlds_(worlds),
        modex_(modex),
        commits_(job, std::move(ask_library)),
        failed_(std::move(failed)) {}

  void serve(pmix_server_module_t& callbacks);
  void client_connected(Rank rank) { connected_.insert(job_.in_step(rank)); }
  void client_finalized(Rank rank) { connected_.erase(job_.in_step(rank)); }
  PmixArrivals& arrivals() { return arrivals_; }
  std::vector<Gathering> gatherings();
  const std::map<std::string, PmixMembers>& groups() const { return groups_; }

 private:
  struct Meeting {
    PmixArrivals::Collective collective;
    Directives directives;
    std::string blob;
  };
  // The data is what libpmix is to be handed.
  using Done = std::function<void(pmix_status_t, const Bytes& data, const FenceKey&)>;

  // libpmix calls these on its own thread, where they only copy the request.
  static pmix_status_t on_fence(const pmix_proc_t* members, std::size_t count, const pmix_info_t*,
                                std::size_t, char* data, std::size_t size, pmix_modex_cbfunc_t done,
                                void* context);
  template <bool library_times_it>
  static pmix_status_t on_connection(const pmix_proc_t* members, std::size_t count,
                                     const pmix_info_t*, std::size_t, pmix_op_cbfunc_t done,
                                     void* context);
  static pmix_status_t on_group(pmix_group_operation_t operation, char* name,
                                const pmix_proc_t* members, std::size_t count, const pmix_info_t*,
                                std::size_t, pmix_info_cbfunc_t done, void* context);

  std::optional<FenceKey> key_of(const PmixArrivals::Collective& collective) const;
  void serve_group(Meeting meeting, std::optional<std::vector<pmix_proc_t>> new_members,
                   pmix_info_cbfunc_t done, void* context);
  std::size_t next_context_id(const FenceKey& key);
  void convene(Meeting meeting, Done done);
  void enter(Meeting meeting, const Done& done);

  static inline PmixCollectives* instance = nullptr;

  EventLoop& loop_;
  const Job& job_;
  PmixWorlds& worlds_;
  Modex& modex_;
  PmixCommits commits_;
  std::function<void(const Error&)> failed_;
  PmixArrivals arrivals_;
  std::map<std::string, PmixMembers> groups_;
  RankSet connected_;
  std::vector<FenceKey> broken_fences_;
  std::map<std::string, std::uint64_t> times_built_;  // For each group.
};

}  // namespace ramify::pmi
