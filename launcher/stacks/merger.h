#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/duration.h"
#include "base/range_set.h"
#include "launcher/stacks/messages.pb.h"

namespace ramify::stacks {

inline constexpr std::size_t max_page_bytes = std::size_t{64} * 1024;
inline constexpr std::size_t max_groups = 1000;
// How often a busy host says that it is still at work, and how long results may be held back.
inline constexpr Duration keepalive_interval{1000};

// Combines the hosts' results of a query, and merges equal stacks. It does no I/O. Stacks count as
// equal if they differ only within the innermost function, where a busy rank keeps moving.
class ResultMerger {
 public:
  void add(const proto::QueryResult& result);
  void add(const proto::Stack& stack, const RankSet& ranks, const HostSet& hosts);

  const HostSet& answered() const { return answered_; }

  // The processes are in the order of their ranks, and the largest group comes first.
  proto::QueryResult merged() const;
  // Returns at least one page, and none above max_page_bytes. The answered hosts come last.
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
  std::optional<proto::Progress> progress_;
};

// A stack with no frames, which says why the real one could not be read.
proto::Stack missing_stack(std::string why,
                           proto::Stack::Condition condition = proto::Stack::NORMAL);

}  // namespace ramify::stacks
