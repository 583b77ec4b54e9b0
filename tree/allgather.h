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
class Allgather final : public Collective {
 public:
  explicit Allgather(RoutingTable& routes);

  // Starts sending. Call it when the tree is complete, since a link made later would miss floods.
  void open();
  // Sends the chunks that were waiting for credit.
  void flush();

  void contribute(const FenceKey& key, Bytes chunk) override;
  void enter(const FenceKey& key, OnRelease release) override;
  void receive_early(const FenceKey& key, const OnChunk& take) override;
  bool has_room(const std::function<void()>& retry) override;

  Status receive_chunk(Neighbour from, const net::CreditedMessage& message);
  Status receive_notice(Neighbour from, const Bytes& bytes);

 private:
  enum class Tag : std::uint64_t {};  // A digest of a fence's name and its number in the series.

  struct Fence {
    HostSet members;
    std::set<Neighbour> missing_children;
    bool self_missing = false;
    std::uint32_t entered = 0;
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
  Fence& init_fence(Tag tag, const HostSet& members);
  void flood(Tag tag, const std::string& chunk_header, Bytes body);
  void add_to_bundle(Tag tag, std::string_view small_chunks);
  void flood_small_chunks(Tag tag);
  void deliver(Fence& fence, Bytes bundle) const;
  void count_own_entry(Tag tag, const HostSet& members);
  void forward_if_complete(Tag tag);
  void announce(Tag tag, std::uint64_t total_floods);
  void release_if_complete(Tag tag);

  RoutingTable& routes_;
  SendQueue queue_;
  std::vector<std::function<void()>> awaiting_room_;
  std::map<Tag, Fence> fences_;
  std::map<std::string, std::uint64_t> fences_entered_;  // How many under each name.
  std::vector<std::pair<Tag, HostSet>> entered_before_open_;
  bool open_ = false;
};

}  // namespace ramify::tree
