#pragma once

#include <functional>
#include <map>
#include <string>

#include "base/collective.h"
#include "pmi/store/chunk.h"

namespace ramify::pmi::store {

// An all-gather of the opaque blobs of PMIx fences, split into chunks.
//
// At every fence libpmix hands over everything that a host's ranks have ever put. So only a host's
// first blob is sent whole, and each later one as a zstd patch to the one before.
class BlobExchange {
 public:
  // Receives the blob of each other host that contributed one.
  using Done = std::function<void(Result<std::vector<Contribution>>)>;

  explicit BlobExchange(Collective& collective) : collective_(collective) {}

  // With an empty blob this is only a barrier.
  void fence(const FenceKey& key, std::string blob, Done done);
  // Makes the next blob be sent whole. Every member must call this between the same two fences.
  void forget(const FenceKey& key) { histories_.erase(key.name); }

 private:
  // The latest blobs under one key, which the next patches refer to.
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
