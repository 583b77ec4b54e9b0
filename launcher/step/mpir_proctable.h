#pragma once

#include <string>
#include <vector>

#include "launcher/step/query_broadcaster.h"

namespace ramify::step {

// Fills the MPIR process table for parallel debuggers. A small step fills it at once, so that a
// debugger that attaches finds it ready. A large step waits until a debugger asks.
class MpirProctable {
 public:
  struct World {
    std::uint32_t size;
    std::function<std::string(HostId)> address_of;
    std::string program;  // Listed for a rank that exited before it was queried.
  };

  MpirProctable(EventLoop& loop, overlay::OverlayNode& overlay, QueryBroadcaster& broadcaster,
                World world);

  // A debugger has started the launcher, and must have the ranks before they run.
  bool holds_ranks() const { return holds_ranks_; }
  void on_tree_linked();

 private:
  void query_pids();
  void on_pids(const proto::QueryResult& result);

  overlay::OverlayNode& overlay_;
  QueryBroadcaster& broadcaster_;
  World world_;
  bool holds_ranks_;
  bool is_announced_ = false;
  Duration refresh_delay_ = std::chrono::seconds(1);
  Timer timer_;
};

}  // namespace ramify::step
