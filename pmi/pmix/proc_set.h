#pragma once

#include <pmix_common.h>

#include <map>
#include <span>
#include <string>
#include <string_view>

#include "base/range_set.h"

namespace ramify::pmi::pmix {

// A set of PMIx processes, stored as ranges of ranks. An array of pmix_proc_t would take 260 bytes
// for each process.
class ProcSet {
 public:
  struct Ranks {
    RankSet listed;
    bool wildcard = false;
    bool operator==(const Ranks&) const = default;
  };
  using ByNamespace = std::map<std::string, Ranks, std::less<>>;

  ProcSet() = default;
  explicit ProcSet(std::span<const pmix_proc_t> processes) {
    for (const pmix_proc_t& process : processes) add(process.nspace, process.rank);
  }

  void add(std::string_view name_space, pmix_rank_t rank) {
    auto found = ranks_.find(name_space);
    if (found == ranks_.end()) found = ranks_.emplace(name_space, Ranks{}).first;
    if (rank == PMIX_RANK_WILDCARD) {
      found->second.wildcard = true;
    } else {
      found->second.listed.insert(Rank{std::min<pmix_rank_t>(rank, PMIX_RANK_VALID)});
    }
  }

  const ByNamespace& by_namespace() const { return ranks_; }
  bool operator==(const ProcSet&) const = default;

 private:
  ByNamespace ranks_;
};

}  // namespace ramify::pmi::pmix
