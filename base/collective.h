#pragma once

// An all-gather of data chunks among hosts. pmi/ builds its fences on this interface, and tree/
// implements it.

#include <functional>
#include <string>
#include <string_view>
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
  // `index` is the chunk's position among those that its origin has contributed to the fence.
  using OnChunk = std::function<void(HostId origin, std::uint32_t index, std::string_view chunk)>;

  virtual ~Collective() = default;

  // Adds a chunk to this host's next fence under `key`. It may be sent before that fence.
  virtual void contribute(const FenceKey& key, Bytes chunk) = 0;
  virtual void enter(const FenceKey& key, OnRelease release) = 0;

  // These two let a member that keeps the chunks in memory of its own avoid holding them twice.

  // Asks for the chunks of this host's next fence under `key` as they arrive, in any order. Those
  // that `take` is given are left out of the release.
  virtual void receive_early(const FenceKey& /*key*/, const OnChunk& /*take*/) {}
  // Whether every contributed chunk is on its way. If not, `retry` runs once that is so.
  virtual bool has_room(const std::function<void()>& /*retry*/) { return true; }
};

}  // namespace ramify
