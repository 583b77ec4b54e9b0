#pragma once

#include <string>
#include <vector>

#include "base/range_set.h"
#include "launcher/stacks/messages.pb.h"

// Finds the outliers among merged stacks, and formats the stacks as text. It does no I/O.
namespace ramify::stacks {

// The ranks that are not where most are.
struct Outliers {
  RankSet ranks;
  HostSet hosts;
  std::uint32_t others = 0;
  std::string others_call;  // Empty unless the others are in MPI.
};

// Ranks in one MPI function count as alike, from wherever they called it, unless all are in it.
// Without a majority there are no outliers.
Outliers find_outliers(const proto::QueryResult& result);

std::string draw_stacks(const proto::InspectResponse& response);
// Empty if every host has answered.
std::string describe_silent_hosts(const proto::InspectResponse& response);

// Each name once, though spawned ranks give a host several numbers.
std::vector<std::string> names_of(const HostSet& hosts, const proto::InspectResponse& response);

}  // namespace ramify::stacks
