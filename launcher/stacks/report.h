#pragma once

#include <string>
#include <vector>

#include "base/range_set.h"
#include "launcher/stacks/messages.pb.h"

// What merged stacks show, and how that is put to people. It does no I/O.
namespace ramify::stacks {

// The ranks that are not where most are.
struct Outliers {
  RankSet ranks;
  HostSet hosts;
  std::uint32_t others = 0;
  std::string others_call;  // Empty unless the others are in MPI.
};

// Ranks in one MPI function count as alike, from wherever they called it, unless all are in it.
// With no majority, nobody is odd.
Outliers find_outliers(const proto::QueryResult& result);

std::string draw_stacks(const proto::InspectResponse& response);
// Empty if every host has answered.
std::string describe_silent_hosts(const proto::InspectResponse& response);

// Each name once, though spawned ranks give a host several numbers.
std::vector<std::string> names_of(const HostSet& hosts, const proto::InspectResponse& response);

}  // namespace ramify::stacks
