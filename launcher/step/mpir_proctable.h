#pragma once

#include <csignal>
#include <string>
#include <vector>

#include "launcher/spec/invocation_context.h"
#include "launcher/step/mpir.h"
#include "launcher/step/query_broadcaster.h"
#include "pmi/world.h"

namespace ramify::step {

// Fills the MPIR process table for parallel debuggers. A small step fills it at once, so that a
// debugger that attaches finds it ready. A large step waits until a debugger asks.
class MpirProctable {
 public:
  MpirProctable(EventLoop& loop, overlay::OverlayNode& overlay, QueryBroadcaster& broadcaster,
                const pmi::World& world, const proto::LaunchPlan& plan)
      : overlay_(overlay),
        broadcaster_(broadcaster),
        world_(world),
        program_(plan.programs(0).command(0)),
        timer_(loop) {
    // A debugger must be able to reach the host, and a virtual host's name does not resolve.
    if (plan.tree().virtual_hosts()) real_host_ = spec::local_host_name();
  }

  // A debugger has started the launcher, and must have the ranks before they run.
  bool holds_ranks() const { return holds_ranks_; }
  // A debugger that attaches later sets a variable, and nothing tells us of that.
  void on_tree_linked() {
    if (world_.size() <= max_eager_ranks || holds_ranks_ || mpir::is_being_debugged()) {
      query_pids();
    } else {
      timer_.after(polling_interval, [this] { on_tree_linked(); });
    }
  }

 private:
  static constexpr std::uint32_t max_eager_ranks = 4096;
  static constexpr std::chrono::seconds polling_interval{1};
  static constexpr std::chrono::seconds max_refresh_delay{32};

  void query_pids() {
    proto::InspectQuery query;
    query.set_subject(proto::InspectQuery::PIDS);
    broadcaster_.ask(query,
                     [this](const proto::QueryResult& result, const HostSet&) { on_pids(result); });
  }

  void on_pids(const proto::QueryResult& result) {
    std::vector<mpir::Entry> entries;
    bool has_wrappers = false;
    for (const proto::RankProcess& process : result.processes()) {
      if (process.rank() >= world_.size()) break;  // The interface knows only MPI_COMM_WORLD.
      entries.push_back({real_host_.value_or(world_.host_names.at(process.host())),
                         process.executable().empty() ? program_ : process.executable(),
                         process.pid()});
      has_wrappers |= process.is_wrapper();
    }
    if (entries.size() < world_.size()) {
      if (!is_announced_) timer_.after(polling_interval, [this] { query_pids(); });
      return;
    }

    mpir::publish(std::move(entries));
    if (!std::exchange(is_announced_, true)) mpir::announce_spawn();
    if (std::exchange(holds_ranks_, false)) {
      proto::AgentCommand command;
      command.set_forward_signal(SIGCONT);
      overlay_.broadcast(command);
    }
    if (has_wrappers && refresh_delay_ <= max_refresh_delay)
      timer_.after(std::exchange(refresh_delay_, 2 * refresh_delay_), [this] { query_pids(); });
  }

  overlay::OverlayNode& overlay_;
  QueryBroadcaster& broadcaster_;
  const pmi::World& world_;
  std::string program_;  // Listed for a rank that exited before it was queried.
  std::optional<std::string> real_host_;
  bool holds_ranks_ = mpir::is_being_debugged();
  bool is_announced_ = false;
  Duration refresh_delay_ = std::chrono::seconds(1);
  Timer timer_;
};

}  // namespace ramify::step
