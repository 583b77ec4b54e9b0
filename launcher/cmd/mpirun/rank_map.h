#pragma once

#include <map>

#include "launcher/spec/step_spec.h"

// Where mpirun puts ranks. It does no I/O.
namespace ramify::cmd::mpirun {

enum class Dialect { open_mpi, hydra };

// One mention of a host.
struct HostEntry {
  std::uint32_t host;
  std::uint32_t slots;
};

struct MapPolicy {
  Dialect dialect = Dialect::hydra;
  // The rest is for Open MPI's.
  bool spreads = false;        // Over the hosts, in place of filling each.
  bool ranks_by_node = false;  // In place of numbering host by host.
  bool oversubscribes = false;
};

class RankMap {
 public:
  explicit RankMap(MapPolicy policy) : policy_(policy) {}

  // Places the next program, and returns its ranks. With no count, it gets the slots that are left.
  Result<std::uint32_t> add(std::span<const HostEntry> entries, std::optional<std::uint32_t> ranks,
                            bool has_own_hosts);
  const std::vector<Layout::Block>& visits() const { return visits_; }

 private:
  void add_round_robin(std::span<const HostEntry> entries, std::uint32_t ranks);
  Result<std::uint32_t> fill_slots(std::span<const HostEntry> entries,
                                   std::optional<std::uint32_t> ranks, bool has_own_hosts);

  MapPolicy policy_;
  std::vector<Layout::Block> visits_;
  std::size_t next_entry_ = 0;
  std::uint32_t taken_of_entry_ = 0;
  std::map<std::uint32_t, std::uint32_t> taken_;  // By host.
};

}  // namespace ramify::cmd::mpirun
