#include "launcher/agent/fence_monitor.h"

#include "base/os/debug_log.h"
#include "launcher/overlay/reductions.h"

namespace ramify::agent {
namespace {

// Most fences end before the first poll, and cost the tree nothing.
constexpr Duration first_poll_delay{100};
constexpr Duration max_poll_interval{1000};
constexpr Duration wrapper_exit_timeout{2000};

}  // namespace

FenceMonitor::FenceMonitor(EventLoop& loop, Reporter& reporter, const RankSet& local_ranks,
                           FindPending find, OnProgramExit on_program_exit)
    : reporter_(reporter),
      fences_(reporter.overlay().collective(), local_ranks,
              [&reporter](std::string_view name, std::uint64_t count, bool left) {
                os::debug("{} fence {} of '{}'", left ? "left" : "entered", count, name);
                reporter.reach(left ? eventlog::HostStage::fence_left
                                    : eventlog::HostStage::fence_entered);
              }),
      find_pending_(std::move(find)),
      on_program_exit_(std::move(on_program_exit)),
      next_poll_(loop),
      loop_(loop),
      local_ranks_(local_ranks) {}

void FenceMonitor::on_initialized(Rank rank) {
  os::debug("rank {} has connected to its PMI server", number(rank));
  initialized_.insert(rank);
  connected_.insert(rank);
  lost_clients_.erase(rank);
  poll_after(first_poll_delay);
}

void FenceMonitor::on_finalized(Rank rank) {
  os::debug("rank {} has finalized", number(rank));
  initialized_.erase(rank);
}

void FenceMonitor::on_abort(Rank rank, int code, std::string message) {
  proto::Failure failure;
  failure.mutable_abort()->set_code(code);
  failure.mutable_abort()->set_message(std::move(message));
  on_program_exit_(rank, std::move(failure));
}

// The rank is probably a script whose MPI program has died. If the script exits soon, its status
// says more. If it runs on, the other ranks would hang.
void FenceMonitor::on_client_lost(Rank rank) {
  if (!initialized_.contains(rank)) return;
  os::debug("rank {} has disconnected without finalizing", number(rank));
  lost_clients_.try_emplace(rank, loop_)
      .first->second.after_running(wrapper_exit_timeout, [this, rank] {
        proto::Failure failure;
        failure.mutable_program_vanished();
        on_program_exit_(rank, std::move(failure));
      });
}

void FenceMonitor::on_exited(Rank rank) {
  initialized_.erase(rank);
  lost_clients_.erase(rank);
  exited_.insert(rank);
  if (fences_.missing_from().contains(rank)) poll();
}

void FenceMonitor::watch(const proto::FenceId& fence) {
  fences_.watch(fence);
  if (fences_.missing_from().intersects(exited_)) poll();
}

void FenceMonitor::on_status_query(const proto::AgentCommand::StatusQuery& query) {
  poll();
  proto::StatusReply reply;
  reply.set_query_number(query.number());
  if (const RankSet running = local_ranks_ - exited_; !running.empty())
    *reply.mutable_running() = overlay::make_summary(reporter_.host(), running);
  if (const RankSet missing = fences_.missing_from(query.fence_name()); !missing.empty())
    *reply.mutable_absent() = overlay::make_summary(reporter_.host(), missing);
  reporter_.overlay().answer_status_query(reply);
}

void FenceMonitor::poll_after(Duration delay) {
  next_poll_.after(delay, [this, delay] {
    poll();
    if (!initialized_.empty()) poll_after(std::min(2 * delay, max_poll_interval));
  });
}

void FenceMonitor::poll() {
  fences_.set_pending(find_pending_());
  for (proto::FenceId& fence : fences_.unfinished()) {
    fences_.watch(fence);
    proto::AgentReport report;
    *report.mutable_slow_fence() = std::move(fence);
    reporter_.overlay().report(report);
  }
  for (const Rank rank : (fences_.missing_from() & exited_).members()) {
    proto::Failure failure;
    failure.mutable_left_fence_waiting();
    reporter_.fail(rank, std::move(failure));
  }
}

}  // namespace ramify::agent
