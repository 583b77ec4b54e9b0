#include "launcher/step/restart_planner.h"

#include <algorithm>
#include <csignal>
#include <utility>

#include "base/environment.h"
#include "base/text.h"

namespace ramify::step {
namespace {

using spec::Node;

constexpr unsigned max_blames = 2;

auto find_node(auto& nodes, const std::string& name) {
  return std::ranges::find(nodes, name, &Node::name);
}

// The step's ranks on each host, in the placement's order. They are dealt anew if the user has
// fixed their number and there is room for them, and otherwise the others keep their own.
Counts counts_without(std::size_t dropped, const spec::JobSpec& job_spec,
                      const spec::Allocation& allocation, const spec::Placement& placement) {
  Counts counts = placement.layout.counts();
  counts.erase(counts.begin() + static_cast<std::ptrdiff_t>(dropped));
  if (!job_spec.tasks.programs.front().ranks || job_spec.resources.request.ranks_per_node() > 0 ||
      allocation.credential)
    return counts;
  std::map<std::string_view, std::uint32_t> slots;
  for (const Node& node : allocation.nodes_for_spawns())
    slots[node.name] = node.slots.value_or(max_ranks_per_host);
  Counts room;
  for (std::size_t host = 0; host < placement.hosts.size(); ++host) {
    if (host != dropped) room.push_back(slots[placement.hosts[host]]);
  }
  const std::uint32_t ranks = placement.layout.size();
  return total_of(room) < ranks ? counts : distribute_round_robin(ranks, room);
}

}  // namespace

bool RestartPlanner::is_spare(const std::string& host) const {
  return find_node(allocation_.spares, host) != allocation_.spares.end();
}

void RestartPlanner::on_host_lost(const std::string& host) { lost_.insert(host); }

void RestartPlanner::use_standbys(const std::map<std::string, proto::NodeEndpoint>& by_host,
                                  std::string secret) {
  allocation_.standby_secret = std::move(secret);
  for (auto* nodes : {&allocation_.nodes, &allocation_.spawn_nodes, &allocation_.spares}) {
    for (Node& node : *nodes) {
      if (const auto found = by_host.find(node.name); found != by_host.end())
        node.standby = found->second;
    }
  }
}

bool RestartPlanner::wants_restart(const StepResult& result,
                                   const std::set<int>& exit_codes) const {
  using enum EndReason;
  const spec::RestartPolicy& policy = job_spec_.policy.restart;
  if (result.status == 0 || attempt_ == policy.restarts) return false;
  // A rank that has the user's terminal gets Ctrl-C in place of the launcher.
  if (job_spec_.tasks.options.has_terminal() &&
      (result.status == status::killed_by(SIGINT) || result.status == status::killed_by(SIGQUIT)))
    return false;
  const auto is_final = [&](int status) { return policy.final_statuses.contains(status); };
  switch (result.reason) {
    case other:
    case timed_out:
    case interrupted:
    case revoked:
    case io_error: return false;
    default: return !is_final(result.status) && std::ranges::none_of(exit_codes, is_final);
  }
}

// When a host is lost, ranks elsewhere fail for that reason, and may well be the first to say so.
Result<std::string> RestartPlanner::plan_restart(const std::optional<std::string>& culprit) {
  const auto is_lost = [this](const std::string& host) { return lost_.contains(host); };
  if (culprit && std::ranges::none_of(placement_.hosts, is_lost)) ++blames_[*culprit];
  ++attempt_;
  return replace_failed_hosts();
}

// Lost hosts get the spares first, since a host that is only suspected can still be used.
Result<std::string> RestartPlanner::replace_failed_hosts() {
  std::erase_if(allocation_.spares, [this](const Node& node) { return lost_.contains(node.name); });
  std::vector<std::string> failed = placement_.hosts;
  std::erase_if(failed, [this](const std::string& host) {
    return !lost_.contains(host) && (!blames_.contains(host) || blames_.at(host) < max_blames);
  });
  std::ranges::stable_partition(failed, [this](auto& host) { return lost_.contains(host); });

  std::string changes;
  for (const std::string& host : failed) {
    const char* why = lost_.contains(host) ? "is lost" : "has been the culprit twice";
    if (const auto spare = replace(host)) {
      changes += fmt::format(". {} takes the place of {}, which {}", *spare, host, why);
    } else if (drop(host)) {
      changes += fmt::format(". It goes on without {}, which {}, and has {} on {}", host, why,
                             count_of(placement_.layout.size(), "rank"),
                             count_of(placement_.hosts.size(), "host"));
    } else if (std::ranges::all_of(placement_.hosts,
                                   [this](auto& any) { return lost_.contains(any); })) {
      return fail("all its hosts are lost");
    } else if (lost_.contains(host)) {
      return fail("{} is lost, and no spare can take its place. Give --spares, or a range to -N",
                  host);
    }
  }
  // Spawned ranks may have run on other hosts.
  for (auto* nodes : {&allocation_.nodes, &allocation_.spawn_nodes})
    std::erase_if(*nodes, [this](const Node& node) { return lost_.contains(node.name); });
  if (!changes.empty() && job_spec_.tasks.placement_variables)
    set_variables(allocation_.variables, job_spec_.tasks.placement_variables(placement_));
  return changes;
}

// The spare gets the very ranks that the host had.
std::optional<std::string> RestartPlanner::replace(const std::string& host) {
  const auto position = std::ranges::find(placement_.hosts, host);
  const std::uint32_t ranks = placement_.layout.counts()[position - placement_.hosts.begin()];
  const auto spare = std::ranges::find_if(allocation_.spares, [&](const Node& node) {
    return node.slots.value_or(ranks) >= ranks || job_spec_.resources.request.oversubscribe();
  });
  if (spare == allocation_.spares.end()) return std::nullopt;
  for (auto* nodes : {&allocation_.nodes, &allocation_.spawn_nodes}) {
    const auto node = find_node(*nodes, host);
    if (node == nodes->end()) continue;
    const Node replaced = std::exchange(*node, *spare);
    if (!node->binding) node->binding = replaced.binding;
  }
  *position = spare->name;
  allocation_.spares.erase(spare);
  return *position;
}

bool RestartPlanner::drop(const std::string& host) {
  const proto::ResourceRequest& request = job_spec_.resources.request;
  if (request.max_nodes() <= request.min_nodes() ||
      placement_.hosts.size() <= request.min_nodes() || placement_.hosts.size() == 1 ||
      job_spec_.tasks.programs.size() > 1)
    return false;
  const std::size_t dropped = std::ranges::find(placement_.hosts, host) - placement_.hosts.begin();
  const Counts counts = counts_without(dropped, job_spec_, allocation_, placement_);

  spec::Allocation smaller = allocation_;
  smaller.spawn_nodes = allocation_.nodes_for_spawns();
  std::erase_if(smaller.spawn_nodes, [&](const Node& node) { return node.name == host; });
  smaller.nodes.clear();
  for (auto node = allocation_.nodes.begin(); const std::string& name : placement_.hosts) {
    node = std::ranges::find(node, allocation_.nodes.end(), name, &Node::name);
    if (name == host) continue;
    smaller.nodes.push_back(*node);
    smaller.nodes.back().slots = counts[smaller.nodes.size() - 1];
  }
  spec::JobSpec unsized = job_spec_;
  unsized.tasks.programs.front().ranks.reset();
  auto placement = spec::place_ranks(unsized, smaller);
  if (!placement) return false;
  allocation_ = std::move(smaller);
  placement_ = std::move(*placement);
  return true;
}

}  // namespace ramify::step
