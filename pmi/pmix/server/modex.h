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

// The modex: the exchange of what PMIx ranks have put, at a fence. This class does no I/O, and
// treats libpmix's data as opaque bytes.
//
// libpmix needs many times the size of a fence's result in memory. So when the result would be
// large, a host sends each rank's data instead of the fence's blob. The other agents store that,
// and give libpmix only what it asks for. Each host decides alone, with no extra round of messages.
class Modex {
 public:
  using RankData = std::vector<std::string>;  // By local rank. Empty for one with no commit.
  // Receives the fence's result for libpmix.
  using Done = std::function<void(Result<Bytes>)>;

  static constexpr std::size_t max_whole_size = std::size_t{4} << 20U;
  static constexpr std::uint32_t max_whole_ranks = 8192;  // Each costs libpmix 1.7 kB.

  Modex(const LocalWorld& world, ModexPolicy policy, Collective& collective)
      : world_(world), policy_(policy), blobs_(collective) {}

  // Adds this host's release of libpmix to what it sends. A fence fails if `check` rejects another
  // host's release.
  using CheckRelease = std::function<Status(HostId, Release)>;
  void compare_releases(Release own, CheckRelease check);

  // Whether this fence of the whole world needs `ranks`. Once one has, all later ones do.
  bool needs_rank_data(const FenceKey& key, std::string_view blob) const;

  // With an empty blob, a fence collects no data.
  void fence_world(const FenceKey& key, std::string_view blob, std::optional<RankData> ranks,
                   Done done);
  void fence_subset(const FenceKey& key, std::string_view blob, Done done);
  void forget(const FenceKey& key) { blobs_.forget(key); }

  // All that a remote rank had put by the last fence, if that is stored and includes `key`.
  std::optional<Bytes> find(Rank rank, std::string_view key);
  // The same, for a caller that will ask the rank's host if there is no result.
  std::optional<Bytes> fetch(Rank rank, std::string_view key);
  // Call this when another host has been sent data by direct modex.
  void on_data_served() { has_untracked_values_ = true; }

 private:
  bool is_too_large(const FenceKey& key, std::string_view blob) const;
  void mark_outdated(const HostSet& hosts);
  std::string make_payload(std::string_view blob, RankData ranks);
  void exchange(const FenceKey& key, std::string payload, Done done);
  Result<Bytes> apply_payloads(const std::vector<Contribution>& payloads);

  const LocalWorld& world_;
  ModexPolicy policy_;
  store::BlobExchange blobs_;
  std::string release_;
  CheckRelease check_release_;
  bool is_first_fence_ = false;

  // libpmix never asks twice for a key, so only a fence's blob can replace a value that it has.
  RankData sent_ranks_;
  bool has_untracked_values_ = false;  // Some libpmix may hold values not in `sent_ranks_`.
  bool needs_blob_ = false;
  HostSet known_to_library_;  // Hosts of which our libpmix or its clients may have cached values.

  std::map<HostId, Bytes> stored_;
  HostSet outdated_;  // Hosts for which our libpmix may have newer data than `stored_`.
  std::uint64_t outdated_count_ = 0;  // Shows whether a host became outdated during a fence.
};

// Searches libpmix's opaque data, in which keys are plain text. No rank puts a reserved key, so any
// data counts as having one.
bool may_have_key(std::string_view data, std::string_view key);

}  // namespace ramify::pmi::pmix::server
