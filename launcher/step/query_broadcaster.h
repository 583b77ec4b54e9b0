#pragma once

#include <deque>
#include <functional>

#include "base/event_loop.h"
#include "launcher/overlay/overlay_node.h"
#include "launcher/stacks/merger.h"

namespace ramify::step {

// Sends inspection queries to every agent, one at a time, and merges the results. Each ends when
// all hosts have answered, or when nothing has come for a while.
class QueryBroadcaster {
 public:
  using Done = std::function<void(proto::QueryResult, const HostSet& silent)>;

  QueryBroadcaster(EventLoop& loop, overlay::OverlayNode& overlay)
      : overlay_(overlay), timer_(loop) {}

  void ask(proto::InspectQuery query, Done done);
  void on_result(std::string_view result);

 private:
  struct Pending {
    proto::InspectQuery query;
    Done done;
  };

  void begin();
  void await_hosts();
  void finish();

  overlay::OverlayNode& overlay_;
  std::deque<Pending> pending_;
  std::uint32_t number_ = 0;
  HostSet asked_;
  std::optional<stacks::ResultMerger> merger_;  // Set while the first pending query is out.
  Timer timer_;
};

}  // namespace ramify::step
