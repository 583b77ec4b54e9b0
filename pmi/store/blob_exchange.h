#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/collective.h"
#include "pmi/store/chunk.h"

namespace ramify::pmi::store {

// Carries the opaque blobs of PMIx fences in chunks.
//
// libpmix hands over everything that a host's ranks have ever put, at every fence. So only a
// host's first blob travels whole, and each later one as a patch to the one before.
class BlobExchange {
 public:
  // The blob of each other host that gave one.
  using Done = std::function<void(Result<std::vector<Contribution>>)>;

  explicit BlobExchange(Collective& collective) : collective_(collective) {}

  // An empty blob makes it a plain barrier.
  void fence(const FenceKey& key, std::string blob, Done done);
  // Between fences, and on every member alike. The next blob then travels whole.
  void forget(const FenceKey& key) { histories_.erase(key.name); }

 private:
  // The latest blobs under one key, which every member remembers alike.
  struct History {
    std::string own;
    std::map<HostId, Bytes> others;
  };

  void send(const FenceKey& key, std::string_view bytes);
  static Result<std::vector<Contribution>> assemble(History& history,
                                                    std::vector<Contribution> chunks);

  Collective& collective_;
  ChunkPacker packer_;
  std::map<std::string, History> histories_;
};

}  // namespace ramify::pmi::store
