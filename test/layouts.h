#pragma once

// Regular layouts for tests, from the number of ranks on each host.

#include "base/layout.h"

namespace ramify {

inline Layout block_layout(const Counts& counts) {
  return Layout::from_blocks(round_robin_blocks(counts, max_ranks));
}

inline Layout cyclic_layout(const Counts& counts) {
  return Layout::from_blocks(round_robin_blocks(counts, 1));
}

}  // namespace ramify
