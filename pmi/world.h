#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/layout.h"
#include "pmi/messages.pb.h"

namespace ramify::pmi {

// One MPI_COMM_WORLD: the ranks that a step starts with, or those of one spawn. A world numbers its
// ranks and hosts from 0, and the step numbers them after those of earlier worlds. in_world() and
// in_step() convert between the two.
struct World {
  std::string id;
  Layout layout;
  std::vector<std::uint32_t> program_ends;  // For each program, one past its last rank.
  std::uint32_t universe_size = 0;
  std::string name_space;  // PMIx's. It is secret, since libpmix admits whoever knows it.
  std::vector<std::string> host_names;
  Rank first_rank{};
  HostId first_host{};

  static World decode(const proto::World& message);
  proto::World encode() const;

  std::uint32_t size() const { return layout.size(); }
  RankSet all_ranks() const { return RankSet({0, size()}); }
  HostSet all_hosts() const { return HostSet({0, layout.host_count()}); }

  std::uint32_t program_of(Rank rank) const {
    return static_cast<std::uint32_t>(std::ranges::upper_bound(program_ends, number(rank)) -
                                      program_ends.begin());
  }

  Rank in_world(Rank rank) const { return Rank{number(rank) - number(first_rank)}; }
  HostId in_world(HostId host) const { return HostId{number(host) - number(first_host)}; }
  Rank in_step(Rank rank) const { return Rank{number(first_rank) + number(rank)}; }
  HostId in_step(HostId host) const { return HostId{number(first_host) + number(host)}; }
  template <class Id>
  RangeSet<Id> in_step(const RangeSet<Id>& set) const {
    const std::uint32_t offset = number(in_step(Id{}));
    RangeSet<Id> shifted;
    for (const auto [first, end] : set.ranges()) shifted.insert({first + offset, end + offset});
    return shifted;
  }
  Range hosts_in_step() const {
    return {number(first_host), number(first_host) + layout.host_count()};
  }
};

// The value of PMI_process_mapping. It is unset if it would be long enough to crash a client, and
// clients then exchange host names to find their neighbours.
std::optional<std::string> process_mapping(const Layout& layout);

}  // namespace ramify::pmi
