#include "launcher/agent/lookout.h"

#include "launcher/step/tallies.h"

namespace ramify {
namespace {

// Most fences end before the first look, and cost the tree nothing.
constexpr Duration first_look{100};
constexpr Duration longest_between_looks{1000};
constexpr Duration time_to_follow{2000};

}  // namespace

Lookout::Lookout(EventLoop& loop, Reporter& reporter, const RankSet& local_ranks,
                 FindGatherings find)
    : reporter_(reporter),
      fences_(reporter.branch().collective(), local_ranks,
              [&reporter](bool left) {
                reporter.reach(left ? HostStage::fence_left : HostStage::fence_entered);
              }),
      find_gatherings_(std::move(find)),
      next_look_(loop),
      loop_(loop),
      running_(local_ranks) {}

void Lookout::rank_initialized(Rank rank) {
  initialized_.insert(rank);
  called_.insert(rank);
  bereaved_.erase(rank);
  look_after(first_look);
}

// A wrapper that exits soon has a more telling status. One that runs on would hang the others.
void Lookout::program_vanished(Rank rank) {
  if (!initialized_.contains(rank)) return;
  bereaved_.try_emplace(rank, loop_).first->second.after_awake(time_to_follow, [this, rank] {
    wire::Failure failure;
    failure.mutable_program_vanished();
    reporter_.fail(rank, std::move(failure));
  });
}

void Lookout::rank_exited(Rank rank, bool succeeded) {
  if (succeeded && initialized_.contains(rank)) {
    wire::Failure failure;
    failure.mutable_not_finalized();
    reporter_.fail(rank, std::move(failure));
  }
  initialized_.erase(rank);
  bereaved_.erase(rank);
  running_.erase(rank);
  exited_.insert(rank);
  if (fences_.absent_from().contains(rank)) look();
}

void Lookout::watch(const wire::Fence& fence) {
  fences_.watch(fence);
  if (fences_.absent_from().intersects(exited_)) look();
}

void Lookout::answer(const wire::Order::RollCall& call) {
  look();
  wire::Attendance attendance;
  attendance.set_roll_call(call.number());
  if (!running_.empty()) *attendance.mutable_running() = make_roll(reporter_.host(), running_);
  if (const RankSet absent = fences_.absent_from(call.fence_name()); !absent.empty()) {
    *attendance.mutable_absent() = make_roll(reporter_.host(), absent);
  }
  reporter_.branch().answer_roll_call(attendance);
}

void Lookout::look_after(Duration delay) {
  next_look_.after(delay, [this, delay] {
    look();
    if (!initialized_.empty()) look_after(std::min(2 * delay, longest_between_looks));
  });
}

void Lookout::look() {
  fences_.saw(find_gatherings_());
  for (wire::Fence& fence : fences_.waits()) {
    fences_.watch(fence);
    wire::Report report;
    *report.mutable_slow_fence() = std::move(fence);
    reporter_.branch().report(report);
  }
  if (const RankSet deserters = fences_.absent_from() & exited_; !deserters.empty()) {
    wire::Failure failure;
    failure.mutable_left_fence_waiting();
    reporter_.fail(Rank{deserters.ranges().front().first}, std::move(failure));
  }
}

}  // namespace ramify
