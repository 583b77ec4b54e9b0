#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/range_set.h"
#include "launcher/stacks/messages.pb.h"

namespace ramify::stacks {

inline constexpr std::size_t max_page_bytes = std::size_t{64} * 1024;
inline constexpr std::size_t max_groups = 1000;

// Adds up findings, and merges equal stacks. It does no I/O.
//
// Stacks are equal even if they differ in the place within the innermost function, since a busy
// rank is never at the same one twice.
class ResultMerger {
 public:
  void add(const proto::QueryResult& result);
  void add(const proto::Stack& stack, const RankSet& ranks, const HostSet& hosts);

  const HostSet& answered() const { return answered_; }

  // The processes by rank, and the largest group first.
  proto::QueryResult merged() const;
  // At least one, and none above largest_page. The hosts that have answered come last.
  std::vector<proto::QueryResult> pages(std::uint32_t number) const;

 private:
  struct Group {
    proto::Stack stack;
    RankSet ranks;
    HostSet hosts;
  };

  std::vector<proto::RankProcess> processes_;
  std::map<std::string, Group> groups_;
  HostSet answered_;
};

// Stands in for a stack that could not be had.
proto::Stack missing_stack(std::string why);

}  // namespace ramify::stacks
