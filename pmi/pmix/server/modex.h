#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "pmi/local_world.h"
#include "pmi/modex_policy.h"
#include "pmi/pmix/release.h"
#include "pmi/store/blob_exchange.h"

namespace ramify::pmi::pmix::server {

// What PMIx ranks have put. It does no I/O, and knows libpmix's data only as bytes.
//
// libpmix inflates what a fence hands it some 35 times. So a host whose share of a large result
// would be large sends its ranks' data instead of the fence's blob. The others store that, and
// give libpmix only what it asks for. Each host chooses for itself, and so none has to ask.
class Modex {
 public:
  using RankData = std::vector<std::string>;  // By local rank. Empty if it has committed nothing.
  // With what libpmix is to be handed.
  using Done = std::function<void(Result<Bytes>)>;

  static constexpr std::size_t max_whole_size = std::size_t{4} << 20U;
  static constexpr std::uint32_t max_whole_ranks = 8192;  // Each costs libpmix 1.7 kB.

  Modex(const LocalWorld& world, ModexPolicy policy, Collective& collective)
      : world_(world), policy_(policy), blobs_(collective) {}

  // From now on what this host sends names its release of libpmix. A fence fails with the error
  // that `check` gives for another host's.
  using CheckRelease = std::function<Status(HostId, Release)>;
  void compare_releases(Release own, CheckRelease check);

  // Whether this fence of the whole world needs the ranks' data. After the first, all do.
  bool stores(const FenceKey& key, std::string_view blob) const;

  // An empty blob collects nothing.
  void fence_world(const FenceKey& key, std::string_view blob, std::optional<RankData> ranks,
                   Done done);
  void fence_subset(const FenceKey& key, std::string_view blob, Done done);
  void forget(const FenceKey& key) { blobs_.forget(key); }

  // All that a rank of another host had put by the last fence, if it has that key. If not, libpmix
  // must get it from that host.
  std::optional<Bytes> fetch(Rank rank, std::string_view key);
  // Another host has been sent data between fences.
  void on_data_served() { exposed_ = true; }

 private:
  bool is_too_large(const FenceKey& key, std::string_view blob) const;
  void mark_outdated(const HostSet& hosts);
  std::string make_payload(std::string_view blob, RankData ranks);
  void exchange(const FenceKey& key, std::string offer, Done done);
  Result<Bytes> apply_payloads(const std::vector<Contribution>& payloads);

  const LocalWorld& world_;
  ModexPolicy policy_;
  store::BlobExchange blobs_;
  std::string release_;
  CheckRelease check_release_;
  bool needs_release_ = false;

  // libpmix never asks twice for a key, so only a fence's blob can replace a value that it has.
  RankData own_;          // As last sent.
  bool exposed_ = false;  // Some libpmix may have values that are not in `own_`.
  bool needs_blob_ = false;
  HostSet known_to_library_;

  std::map<HostId, Bytes> stored_;
  HostSet outdated_;         // They may have told of newer data than is stored.
  std::uint64_t marks_ = 0;  // A fence renews only what was outdated when it began.
};

// libpmix's data is opaque, but spells its keys out. No rank puts a reserved key, so any data will
// do for one.
bool may_have_key(std::string_view data, std::string_view key);

}  // namespace ramify::pmi::pmix::server
