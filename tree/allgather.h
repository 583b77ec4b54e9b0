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

// Fences, and the chunks that they carry.
//
// Chunks flood the tree as they are contributed; a relay passes on the bytes that it got, and the
// root keeps none. Entries climb the tree, merged, with the number of floods behind them. When the
// root has them all it announces the total, and each host is released once it has seen that many.
//
// A flood for each host's few bytes would make every link carry a frame for every host. So small
// chunks climb with the entries, and flood from wherever they fill a bundle.
class Allgather final : public Collective {
 public:
  explicit Allgather(RoutingTable& routes);

  // Nothing is sent until the tree is complete, since a link made later would have missed it.
  void open();
  void flush() { queue_.flush(); }

  void contribute(const FenceKey& key, Bytes chunk) override;
  void enter(const FenceKey& key, OnRelease release) override;

  Status receive_chunk(Neighbour from, const net::CreditedMessage& message);
  Status receive_notice(Neighbour from, const Bytes& bytes);

 private:
  enum class Tag : std::uint64_t {};  // A digest of a fence's name and its number in the series.

  struct Fence {
    HostSet members;
    std::set<Neighbour> missing_children;
    bool self_missing = false;
    std::uint32_t entered = 0;
    std::uint64_t floods_below = 0;  // From here, and from the subtrees that have entered.
    std::uint32_t own_chunks = 0;
    std::string small_chunks;  // A bundle that is yet to flood.

    std::uint64_t floods_seen = 0;
    std::vector<Bytes> bundles;
    std::optional<std::uint64_t> total_floods;  // Known once everyone has entered.
    OnRelease release;                          // Empty on a host that is no member.
  };

  Tag next_tag(const FenceKey& key);
  Fence& init_fence(Tag tag, const HostSet& members);
  void flood(Tag tag, const std::string& label, Bytes rest);
  void bundle(Tag tag, std::string_view small_chunks);
  void flood_small_chunks(Tag tag);
  void count_own_entry(Tag tag, const HostSet& members);
  void forward_if_complete(Tag tag);
  void announce(Tag tag, std::uint64_t total_floods);
  void release_if_complete(Tag tag);

  RoutingTable& routes_;
  SendQueue queue_;
  std::map<Tag, Fence> fences_;
  std::map<std::string, std::uint64_t> entries_by_name_;
  std::vector<std::pair<Tag, HostSet>> entered_early_;
  bool open_ = false;
};

}  // namespace ramify::tree
