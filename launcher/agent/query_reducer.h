#pragma once

#include "base/event_loop.h"
#include "launcher/overlay/overlay_node.h"
#include "launcher/stacks/merger.h"

namespace ramify::agent {

// How often a busy host says that it is still at work, and how long results may be held back.
inline constexpr Duration keepalive_interval{1000};

// Merges an agent's result of a query with its subtree's, and sends them up: once if all come soon,
// and else at intervals. So a slow or silent host delays nothing but its own part.
class QueryReducer {
 public:
  QueryReducer(EventLoop& loop, overlay::OverlayNode& overlay, HostId self,
               const proto::InspectQuery& query);

  void add(const proto::QueryResult& result);
  bool awaits(HostId host) const { return awaited_.contains(host); }

 private:
  void send();

  overlay::OverlayNode& overlay_;
  HostId self_;
  const proto::InspectQuery& query_;
  HostSet awaited_;
  std::optional<stacks::ResultMerger> unsent_;
  Timer send_timer_;
};

}  // namespace ramify::agent
