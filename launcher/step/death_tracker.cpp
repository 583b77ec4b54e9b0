#include "launcher/step/death_tracker.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "launcher/overlay/reductions.h"

namespace ramify::step {
namespace {

// A thousand deaths at once make one command, and not a thousand to every host.
constexpr Duration announce_delay{5};
constexpr Duration print_delay{500};
constexpr std::chrono::seconds max_print_delay{5};

// A shell reports its command's death by a signal as 128 plus the signal's number.
bool has_chosen_its_status(const StepResult& death) {
  const bool is_signal =
      death.status > status::killed_by(0) && death.status < status::killed_by(NSIG);
  return death.reason == EndReason::exited && !is_signal;
}

bool is_worse(const StepResult& one, const StepResult& other) {
  return std::pair(one.signal != 0, one.status) > std::pair(other.signal != 0, other.status);
}

}  // namespace

void DeathTracker::on_death(const StepResult& death, TimePoint now) {
  const Rank rank = death.rank.value();
  if (!dead_.contains(rank)) add(death, RankSet({number(rank), number(rank) + 1}), now);
}

void DeathTracker::on_host_lost(const StepResult& loss, bool had_ranks, TimePoint now) {
  const HostId host = loss.host.value();
  lost_.insert(host);
  add(loss, had_ranks ? worlds_.ranks_on(host) - dead_ : RankSet(), now);
}

void DeathTracker::on_tree_linked(TimePoint now) {
  if (!lost_.empty()) announce_at_ = now;
}

void DeathTracker::add(const StepResult& cause, const RankSet& ranks, TimePoint now) {
  const HostId host = cause.host.value();
  dead_ |= ranks;
  hosts_with_deaths_.insert(host);
  if (!announce_at_) announce_at_ = now + announce_delay;
  if (!ranks.empty()) {
    const pmi::World& world = worlds_.world_of(host);
    for (const Rank rank : ranks.members()) unannounced_[&world].insert(world.in_world(rank));
    if (!first_) first_ = cause;
    if ((counts_all_ || has_chosen_its_status(cause)) && (!worst_ || is_worse(cause, *worst_)))
      worst_ = cause;
  }

  if (unprinted_.empty()) first_unprinted_at_ = now;
  print_at_ = std::min(now + print_delay, first_unprinted_at_ + max_print_delay);
  auto group = std::ranges::find_if(unprinted_, [&](const Group& any) {
    return any.first.reason == cause.reason && (!cause.rank || any.first.detail == cause.detail);
  });
  if (group == unprinted_.end()) group = unprinted_.insert(group, {cause});
  group->ranks |= ranks;
  group->hosts.insert(host);
}

// A fence that has its own timeout does not name its ranks.
HostSet DeathTracker::excused_from(const FenceKey& fence) const {
  HostSet excused = fence.hosts & lost_;
  for (const HostId host : ((fence.hosts & hosts_with_deaths_) - lost_).members()) {
    const RankSet living = worlds_.ranks_on(host) - dead_;
    if (fence.ranks.empty() ? living.empty() : !living.intersects(fence.ranks))
      excused.insert(host);
  }
  return excused;
}

void DeathTracker::stop() {
  announce_at_.reset();
  print_groups();
}

// The deaths have been reported, so the message does not repeat them.
std::optional<StepResult> DeathTracker::failure() const {
  const bool are_all_dead = dead_.size() == worlds_.rank_count();
  if (!worst_ && !are_all_dead) return std::nullopt;
  StepResult result = worst_ ? *worst_ : first_.value();
  result.message =
      are_all_dead
          ? "no rank has survived"
          : fmt::format("the step has ended, and takes the status {} from the worst failure",
                        result.status);
  return result;
}

std::optional<TimePoint> DeathTracker::deadline() const {
  return announce_at_ ? announce_at_ : print_at_;
}

void DeathTracker::tick(TimePoint now) {
  if (announce_at_ && *announce_at_ <= now) announce();
  if (print_at_ && *print_at_ <= now) print_groups();
}

void DeathTracker::announce() {
  announce_at_.reset();
  proto::AgentCommand command;
  store_ranges(lost_, *command.mutable_deaths()->mutable_lost_hosts());
  for (const auto& [world, ranks] : std::exchange(unannounced_, {})) {
    auto& entry = *command.mutable_deaths()->add_worlds();
    entry.set_name_space(world->name_space);
    store_ranges(ranks, *entry.mutable_ranks());
  }
  actions_.announce(command);
}

void DeathTracker::print_groups() {
  print_at_.reset();
  for (const Group& group : std::exchange(unprinted_, {}))
    actions_.print(describe(group), group.first.reason);
}

std::string DeathTracker::describe(const Group& group) const {
  const std::string ranks =
      overlay::format_ranks(overlay::make_summary(group.hosts, group.ranks), worlds_.host_names());
  const bool others_live = dead_.size() < worlds_.rank_count();
  if (group.first.rank) {
    return fmt::format("{}{}",
                       group.ranks.size() == 1
                           ? group.first.message
                           : fmt::format("each of {} {}", ranks, group.first.detail),
                       others_live ? ". The other ranks run on" : "");
  }
  std::string text = group.first.message;
  if (group.hosts.size() > 1)
    text += fmt::format(". In all, {} hosts are lost", group.hosts.size());
  if (others_live && !group.ranks.empty()) text += ". The step goes on without " + ranks;
  return text;
}

}  // namespace ramify::step
