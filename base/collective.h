#pragma once

// An all-gather of data chunks among hosts. pmi/ builds its fences on this interface, and tree/
// implements it.

#include <functional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/range_set.h"

namespace ramify {

// Identifies a series of fences. Every member must use the same key.
struct FenceKey {
  std::string name;
  HostSet hosts;
  RankSet ranks;  // The ranks that must enter. Empty if the fence has its own timeout.
};

// A fence that some of this host's ranks have entered, but not yet all.
struct PendingCollective {
  FenceKey key;
  RankSet entered;
};

struct Contribution {
  HostId origin;
  Bytes chunk;
};

class Collective {
 public:
  // Receives the other members' chunks, ordered by host and then as they were contributed.
  using OnRelease = std::function<void(std::vector<Contribution>)>;

  virtual ~Collective() = default;

  // Adds a chunk to this host's next fence under `key`. It may be sent before that fence.
  virtual void contribute(const FenceKey& key, Bytes chunk) = 0;
  virtual void enter(const FenceKey& key, OnRelease release) = 0;
};

}  // namespace ramify
