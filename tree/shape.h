#pragma once

#include <cstdint>
#include <vector>

#include "base/range_set.h"

// The shape of a step's tree. A subtree is a range of hosts: the first is its root, and the rest
// are divided among that host's children. So two numbers describe a subtree, and routing is a
// comparison.

namespace ramify::tree {

inline HostId root_of(Range subtree) { return HostId{subtree.first}; }
inline Range below_root(Range subtree) { return {subtree.first + 1, subtree.end}; }

// Splits the hosts into at most `fanout` subtrees, whose sizes differ by at most one.
std::vector<Range> divide(Range hosts, std::uint32_t fanout);

}  // namespace ramify::tree
