#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/collective.h"
#include "pmi/world.h"

namespace ramify::pmi {

// A world, as one of its hosts sees it.
struct LocalWorld : World {
  HostId host{};
  std::vector<Rank> local_ranks;  // Ascending.
  std::optional<proto::SpawnParent> parent;

  FenceKey fence_key_for(std::string_view kind) const {
    return {fmt::format("{} {}", kind, number(first_rank)), in_step(all_hosts()),
            in_step(all_ranks())};
  }

  std::size_t local_rank_of(Rank rank) const {
    return std::ranges::lower_bound(local_ranks, rank) - local_ranks.begin();
  }
};

// What the servers tell the agent about its ranks, whichever protocol they speak.
struct RankEvents {
  // A rank may do these again and again, by running several programs.
  std::function<void(Rank)> on_init = [](Rank) {};
  std::function<void(Rank)> on_finalize = [](Rank) {};
  // Its program went away without finalizing. Only PMIx can tell, and a second or so late.
  std::function<void(Rank)> on_disconnect = [](Rank) {};
  std::function<void(Rank, int code, std::string message)> on_abort;
  // A request was refused, and the rank has been told so. `what` continues "rank 3 on n1 ...".
  std::function<void(Rank, std::string what)> on_refused;

  // Text for its standard output or error, which it has given to PMIx instead.
  std::function<void(Rank, int fd, std::string_view text)> on_log;
};

}  // namespace ramify::pmi
