#include "launcher/step/hang_detector.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "launcher/overlay/reductions.h"

namespace ramify::step {
namespace {

using overlay::format_hosts;
using overlay::format_ranks;

constexpr std::chrono::seconds slow_launch_time{1};
constexpr Duration progress_interval{500};

std::string format_seconds(Clock::duration time) {
  return format_duration(std::chrono::floor<std::chrono::seconds>(time));
}

bool anyone_is_missing(const proto::StatusReply& reply) {
  return reply.absent().rank_count() + reply.unstarted().host_count() > 0;
}

}  // namespace

HangDetector::HangDetector(const std::vector<std::string>& host_names, TimePoint now,
                           Actions actions)
    : host_names_(host_names), start_(now), actions_(std::move(actions)) {
  if (actions_.show_progress) next_progress_ = now + slow_launch_time;
}

// Slow fences are announced only to a complete tree, or later agents would miss them.
void HangDetector::on_tree_linked() {
  linked_ = true;
  for (const auto& [name, wait] : waits_) {
    if (wait.checked) announce(wait.fence);
  }
}

void HangDetector::on_slow_fence(const proto::FenceId& fence, TimePoint now) {
  const bool ends_the_launch = waits_.empty() && fence.number() == 0;
  if (actions_.show_progress && ends_the_launch) {
    next_progress_ = std::max(now + progress_interval, start_ + slow_launch_time);
  }
  waits_[fence.name()] = {fence, now, now};
  if (linked_) announce(fence);
}

void HangDetector::announce(const proto::FenceId& fence) const {
  proto::AgentCommand command;
  *command.mutable_slow_fence() = fence;
  actions_.broadcast(command);
}

void HangDetector::query_status(Answer answer, const std::string& fence_name) {
  on_reply_ = std::move(answer);
  proto::AgentCommand command;
  command.mutable_status_query()->set_number(++query_number_);
  command.mutable_status_query()->set_fence_name(fence_name);
  actions_.broadcast(command);
}

void HangDetector::on_reply(const proto::StatusReply& reply, TimePoint now) {
  if (on_reply_ && reply.query_number() == query_number_) std::exchange(on_reply_, {})(reply, now);
}

void HangDetector::stop() {
  if (!std::exchange(stopped_, true) && actions_.show_progress) actions_.show_progress("");
}

std::string HangDetector::explain(const proto::StatusReply& reply) const {
  std::vector<std::string> causes;
  if (reply.silent().host_count() > 0)
    causes.push_back(format_hosts(reply.silent(), host_names_) + " did not answer");
  if (reply.unstarted().host_count() > 0) {
    causes.push_back("no agent had started on " + format_hosts(reply.unstarted(), host_names_));
  } else if (reply.absent().rank_count() > 0) {
    causes.push_back(format_ranks(reply.absent(), host_names_) +
                     " had not entered the fence that the others wait in");
  }
  if (!causes.empty()) return join(causes, ", and ");
  if (reply.running().rank_count() == 0) return "its ranks were just ending";
  return format_ranks(reply.running(), host_names_) + " still ran";
}

HangDetector::Waits::const_iterator HangDetector::oldest_wait() const {
  const auto oldest = std::ranges::min_element(waits_, {}, [](const auto& entry) {
    return entry.second.checked.value_or(TimePoint::max());
  });
  return oldest != waits_.end() && oldest->second.checked ? oldest : waits_.end();
}

std::optional<TimePoint> HangDetector::deadline() const {
  if (stopped_ || on_reply_) return std::nullopt;
  const auto oldest = oldest_wait();
  if (oldest == waits_.end()) return next_progress_;
  return std::min(*oldest->second.checked + notice_interval_,
                  next_progress_.value_or(TimePoint::max()));
}

void HangDetector::tick(TimePoint now) {
  if (const auto due = deadline(); !due || now < *due) return;
  if (next_progress_ && now >= *next_progress_) {
    next_progress_.reset();
    query_status(std::bind_front(&HangDetector::show_progress, this));
    return;
  }
  const std::string& name = oldest_wait()->first;
  Wait& wait = waits_[name];
  // Until the tree is complete, no agent has been told of the fence.
  wait.checked = linked_ ? std::nullopt : std::optional(now);
  const auto report = [this, &wait, began = wait.began](const proto::StatusReply& reply,
                                                        TimePoint answered) {
    // A silent host alone is not reported: it may only be busy, and the fence may have ended.
    const bool is_missing = anyone_is_missing(reply);
    if (!wait.checked && (is_missing || reply.silent().host_count() > 0)) wait.checked = answered;
    if (stopped_ || !is_missing) return;
    actions_.print(fmt::format("still waiting after {}: {}", format_seconds(answered - began),
                               explain(reply)));
    notice_interval_ *= 2;  // Notices get rarer, since some programs' fences are always slow.
  };
  query_status(report, name);
}

void HangDetector::show_progress(const proto::StatusReply& reply, TimePoint now) {
  if (stopped_) return;
  std::string awaited;
  if (reply.unstarted().host_count() > 0) {
    awaited = "the agents on " + format_hosts(reply.unstarted(), host_names_);
  } else if (reply.absent().rank_count() > 0) {
    awaited = format_ranks(reply.absent(), host_names_);
  } else if (reply.silent().host_count() > 0) {
    awaited = "an answer from " + format_hosts(reply.silent(), host_names_);
  }
  if (!awaited.empty() || !linked_) next_progress_ = now + progress_interval;
  const std::string line =
      fmt::format("starting, {}: waiting for {}", format_seconds(now - start_), awaited);
  actions_.show_progress(awaited.empty() ? "" : line);
}

}  // namespace ramify::step
