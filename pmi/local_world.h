#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/collective.h"
#include "base/text.h"
#include "pmi/world.h"

namespace ramify::pmi {

// A world, together with the part of it that runs on this host.
struct LocalWorld : World {
  HostId host{};
  std::vector<Rank> local_ranks;  // Ascending.
  std::optional<proto::SpawnParent> parent;
  bool hides_universe_size = false;  // From PMI-1 and PMI-2. PMIx has no way to say "none".

  FenceKey fence_key_for(std::string_view kind) const {
    return {fmt::format("{} {}", kind, number(first_rank)), in_step(all_hosts()),
            in_step(all_ranks())};
  }

  std::size_t local_rank_of(Rank rank) const {
    return std::ranges::lower_bound(local_ranks, rank) - local_ranks.begin();
  }
};

// The events that the PMI and PMIx servers report to the agent.
struct RankEvents {
  // A rank that runs several programs in turn may initialize and finalize several times.
  std::function<void(Rank)> on_init = [](Rank) {};
  std::function<void(Rank)> on_finalize = [](Rank) {};
  // The client exited without finalizing. PMIx reports this about a second late.
  std::function<void(Rank)> on_disconnect = [](Rank) {};
  std::function<void(Rank, int code, std::string message)> on_abort;
  // A request got an error reply. `what` is for printing after the rank's name: "was refused ...".
  std::function<void(Rank, std::string what)> on_refused;
  // The rank passed text for its standard output or error to PMIx_Log.
  std::function<void(Rank, int fd, std::string_view text)> on_log;

  // Clients rarely print the reason in an error reply, so the user is told as well.
  void report_refusal(Rank rank, std::string_view protocol, std::string_view request,
                      std::string_view reason) const {
    on_refused(rank,
               fmt::format("was refused the {} request {}: {}", protocol, quote(request), reason));
  }
};

}  // namespace ramify::pmi
