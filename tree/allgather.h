#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/collective.h"
#include "base/error.h"
#include "tree/routing_table.h"
#include "tree/send_queue.h"

namespace ramify::tree {

// The fence of a step's tree: a barrier that also gathers every member's chunks on every member.
//
// A chunk is flooded (forwarded on every link but the one it came by) as soon as it is contributed.
// Entries into the fence are merged on their way up the tree, with the number of floods that were
// started below. When the root has all entries it announces the total, and each host leaves the
// fence once it has received that many floods.
//
// Flooding each host's few bytes would make every link carry a frame for every host. So small
// chunks travel up with the entries, and are flooded together from wherever they fill a bundle.
//
// In a tree that heals, only the root merges entries, and every flood passes it. So it can finish
// a fence without some members, and all the others still get the same chunks.
class Allgather final : public Collective {
 public:
  // Returns those of a fence's members that will never enter it. The key has no name.
  using FindExcused = std::function<HostSet(const FenceKey&)>;

  explicit Allgather(RoutingTable& routes);

  // Starts sending. Call it when the tree is complete, since a link made later would miss floods.
  void open();
  // Sends the chunks that were waiting for credit.
  void flush();

  void contribute(const FenceKey& key, Bytes chunk) override;
  void enter(const FenceKey& key, OnRelease release) override;
  void receive_early(const FenceKey& key, const OnChunk& take) override;
  bool has_room(const std::function<void()>& retry) override;

  Status receive_chunk(const Sender& from, const net::CreditedMessage& message);
  Status receive_notice(const Sender& from, const Bytes& bytes);

  // For the root of a tree that heals, whenever the answers of `find` may have changed.
  void excuse(FindExcused find);

 private:
  enum class Tag : std::uint64_t {};  // A digest of a fence's name and its number in the series.

  struct Fence {
    FenceKey key;  // Without its name. The first entry that arrives sets it.
    HostSet missing;
    HostSet entered;
    HostSet excused;
    // In the root of a tree that heals: the floods that each host has reported, less those that
    // have arrived. A host for which that is 0 is left out.
    std::map<HostId, std::int64_t> floods_due;
    std::uint64_t floods_below = 0;  // Started here, or in the subtrees that have entered.
    std::uint32_t own_chunks = 0;
    std::string small_chunks;  // A bundle that has not been flooded yet.

    std::uint64_t floods_seen = 0;
    std::vector<Bytes> bundles;
    OnChunk take;  // If set, it is given the chunks, and no bundle is kept.
    std::optional<std::uint64_t> total_floods;  // Set once every member has entered.
    OnRelease release;                          // Empty if this host is not a member.
  };

  Tag next_tag(const FenceKey& key);
  Fence& init_fence(Tag tag, const FenceKey& key);
  void apply_excuses(Fence& fence) const;
  static void expect_floods(Fence& fence, const Sender& from, std::int64_t count);
  void flood(Tag tag, const std::string& chunk_header, Bytes body);
  void add_to_bundle(Tag tag, std::string_view small_chunks);
  void flood_small_chunks(Tag tag);
  void deliver(Fence& fence, Bytes bundle) const;
  void count_own_entry(Tag tag, const FenceKey& key);
  void forward_if_complete(Tag tag);
  void announce(Tag tag, std::uint64_t total_floods, const HostSet& excused);
  void release_if_complete(Tag tag);

  RoutingTable& routes_;
  SendQueue queue_;
  std::vector<std::function<void()>> awaiting_room_;
  std::map<Tag, Fence> fences_;
  std::map<std::string, std::uint64_t> fences_entered_;  // How many under each name.
  std::vector<std::pair<Tag, FenceKey>> entered_before_open_;
  FindExcused find_excused_;
  std::set<Tag> finished_early_;  // An excused member may still send something for these.
  bool open_ = false;
};

}  // namespace ramify::tree
