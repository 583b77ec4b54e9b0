#include "sched/resolved_request.h"

#include <algorithm>
#include <utility>

#include "base/layout.h"
#include "base/text.h"
#include "sched/components.h"
#include "sched/constraint.h"
#include "sched/solver.h"

namespace ramify::sched {
namespace {

// Throws an Error that names the option.
template <class T>
T value_or_throw(Result<T> result, std::string_view option) {
  if (!result)
    throw Error{fmt::format("{}: {}", option, result.error().message), result.error().code};
  return std::move(*result);
}

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw Error{fmt::format(format, std::forward<Args>(args)...)};
}

NodeSet matching(const Inventory& inventory, const Term& term, std::string_view option) {
  if (term.parts.empty()) return value_or_throw(inventory.with_feature(term.text), option);
  NodeSet nodes = inventory.all();
  for (const Term& part : term.parts) {
    part.after_or ? nodes |= matching(inventory, part, option)
                  : nodes &= matching(inventory, part, option);
  }
  return nodes;
}

// Resolves a request, and records how many nodes each requirement leaves. Its constructor throws an
// Error if the request is malformed.
class Resolver {
 public:
  enum class Preference { ignored, required };

  Resolver(const Inventory& inventory, const Request& request,
           std::span<const Reservation> reservations, Preference preference, bool overcommit)
      : inventory_(inventory), request_(request), resolved_{.request = request} {
    read_partition();
    auto per_node = NodeRequirement::make(request, *resolved_.partition, overcommit);
    if (!per_node) throw Error(per_node.error());
    resolved_.per_node = std::move(*per_node);
    resolved_.ranks = request.ranks();
    read_hosts(reservations);
    read_constraint(request.constraint(), "--constraint");
    if (preference == Preference::required) read_constraint(request.prefer(), "--prefer");
    count_nodes();
    for (auto& [text, holds] : resolved_.per_node.conditions())
      filter_if_any_fails(std::move(text), holds);
    filter_by_min_ranks();
    keep_feasible_pools();
  }

  bool is_feasible() const { return !resolved_.pools.empty(); }
  ResolvedRequest take_result() { return std::move(resolved_); }
  const std::vector<FilterStep>& filters() const { return filters_; }

  Error refusal() const {
    return {fmt::format("this can never run: it needs {}, {}\n{}", describe_need(resolved_),
                        shortfall(), format_filters(filters_)),
            ErrorCode::unsatisfiable};
  }

 private:
  void filter(std::string requirement, const NodeSet& kept) {
    left_ &= kept;
    filters_.push_back({std::move(requirement), left_.size()});
  }

  template <class Predicate>
  void filter_if_any_fails(std::string requirement, const Predicate& holds) {
    const NodeSet kept = left_.where([&](NodeId node) { return holds(inventory_[node]); });
    if (kept != left_) filter(std::move(requirement), kept);
  }

  void read_partition() {
    const Partition& partition =
        *value_or_throw(inventory_.partition(request_.partition()), "--partition");
    resolved_.partition = &partition;
    if (partition.state == Partition::State::inactive)
      refuse("the State of partition {} is not UP", partition.name);
    if (partition.needs_reservation && request_.reservation().empty())
      refuse("partition {} has ReqResv=YES. Give --reservation", partition.name);
    resolved_.is_in_down_partition = partition.state == Partition::State::down;
    resolved_.overtime = partition.overtime;
    filter(fmt::format("in {}{}", partition.is_job ? "" : "partition ", partition.name),
           partition.nodes);

    TimeLimit& limit = resolved_.time_limit;
    if (std::cmp_greater(request_.time_limit_ms(), max_time_limit.count())) {
      refuse("--time is over 10 years. Write UNLIMITED");
    }
    if (request_.time_limit_ms() > 0) limit = Duration(request_.time_limit_ms());
    if (!request_.has_time_limit_ms()) {
      limit = partition.default_time ? partition.default_time : partition.max_time;
      if (partition.max_time) limit = std::min(limit, partition.max_time);
    }
    if (partition.max_time && (!limit || limit > partition.max_time)) {
      refuse("--time {} is over the limit of partition {}, which is {}", format_time_limit(limit),
             partition.name, format_time_limit(partition.max_time));
    }
  }

  void read_hosts(std::span<const Reservation> reservations) {
    resolved_.required = value_or_throw(inventory_.named(request_.required_hosts()), "--nodelist");
    if (const std::string& name = request_.reservation(); !name.empty()) {
      const auto found = std::ranges::find(reservations, name, &Reservation::name);
      if (found == reservations.end()) {
        refuse("there is no reservation {}. 'ramify reserve' lists them", quote(name));
      }
      filter("in reservation " + name, found->nodes);
    }
    if (!request_.excluded_hosts().empty()) {
      filter("not excluded",
             left_ - value_or_throw(inventory_.named(request_.excluded_hosts()), "--exclude"));
    }
  }

  void read_constraint(std::string_view text, std::string_view option) {
    const Constraint constraint = value_or_throw(parse_constraint(text), option);
    const std::vector<std::string> conditions = format_conditions(constraint);
    auto condition = conditions.begin();
    for (const Term& term : constraint.every) {
      filter("with " + *condition++, matching(inventory_, term, option));
    }
    for (const std::vector<Term>& choice : constraint.choices) {
      std::vector<NodeSet> narrower;
      NodeSet any = inventory_.none();
      for (const Term& term : choice) {
        const NodeSet nodes = matching(inventory_, term, option);
        any |= nodes;
        for (const NodeSet& pool : resolved_.pools) narrower.push_back(pool & nodes);
        if (resolved_.pools.empty()) narrower.push_back(nodes);
        alternatives_.emplace_back(term.text, nodes);
      }
      if (narrower.size() > max_alternatives) {
        refuse("{}: it offers too many alternatives", option);
      }
      resolved_.pools = std::move(narrower);
      filter("with " + *condition++, any);
    }

    NodeSet counted = inventory_.none();
    for (const auto& [term, count] : constraint.counts) {
      counted |=
          resolved_.quotas.emplace_back(Quota{matching(inventory_, term, option), count}).nodes;
      quota_names_.push_back(term.text);
      counted_nodes_ += count;
    }
    if (resolved_.quotas.size() > max_counts) refuse("{}: it has too many counts", option);
    if (constraint.counts.size() > 1) filter("with one of the counted terms", counted);
  }

  void count_nodes() {
    const Partition& partition = *resolved_.partition;
    const std::uint32_t implied = std::max({1U, resolved_.required.size(), counted_nodes_});
    const bool is_stated = request_.min_nodes() > 0 || request_.max_nodes() > 0;
    std::uint32_t min_nodes = std::max({request_.min_nodes(), implied, partition.min_nodes});
    std::uint32_t max_nodes = std::max(request_.min_nodes(), request_.max_nodes());
    // The nodes of --nodelist may or may not be among those that the feature counts need.
    if (!is_stated)
      max_nodes = resolved_.ranks > 0 ? max_hosts : min_nodes + resolved_.required.size();

    if (max_nodes < implied) {
      refuse("-N allows {}, but {} for {}", count_of(max_nodes, "node"),
             implied == counted_nodes_ ? "the constraint's counts ask" : "--nodelist asks",
             implied);
    }
    if (max_nodes < partition.min_nodes || min_nodes > partition.max_nodes) {
      const bool too_few = max_nodes < partition.min_nodes;
      refuse("a job in partition {} has at {} {}", partition.name, too_few ? "least" : "most",
             count_of(too_few ? partition.min_nodes : partition.max_nodes, "node"));
    }
    if (resolved_.ranks > 0 && resolved_.ranks < min_nodes) {
      refuse("{} cannot be spread over {}. Ask for fewer nodes or more ranks",
             count_of(resolved_.ranks, "rank"), count_of(min_nodes, "node"));
    }
    resolved_.min_nodes = min_nodes;
    resolved_.max_nodes = std::min(
        {max_nodes, partition.max_nodes, resolved_.ranks > 0 ? resolved_.ranks : max_nodes});
    resolved_.wants_max_nodes =
        is_stated || (resolved_.per_node.overcommits() && resolved_.ranks > 0);
    const bool spreads = resolved_.wants_max_nodes || !resolved_.required.empty() ||
                         request_.ranks_per_node() > 0 || request_.exclusive() ||
                         partition.selection.unit == Selection::Unit::node;
    const bool packs = request_.pack() || (partition.selection.packs && !request_.no_pack());
    resolved_.fills_nodes = packs || !spreads;
  }

  // "-N 2 -n 48" on nodes of at most 32 CPUs cannot use a node with room for under 16 ranks.
  void filter_by_min_ranks() {
    if (resolved_.ranks <= resolved_.max_nodes) return;
    NodeRequirement& per_node = resolved_.per_node;
    const auto room_of = [&](const Node& node) { return per_node.capacity(node, node.total); };
    std::uint64_t max_room = 0;
    for (const NodeId node : left_) {
      max_room = std::max<std::uint64_t>(max_room, room_of(inventory_[node]));
    }
    const std::uint64_t elsewhere = max_room * (resolved_.max_nodes - 1);
    if (resolved_.ranks <= elsewhere || resolved_.ranks > elsewhere + max_room) return;
    const auto min_ranks = static_cast<std::uint32_t>(resolved_.ranks - elsewhere);
    per_node.set_min_ranks(min_ranks);
    filter_if_any_fails("with room for " + count_of(min_ranks, "rank"), room_of);
  }

  // A pending job may block all the nodes of its pools, so unusable ones are removed.
  void keep_feasible_pools() {
    if (!resolved_.required.empty() && (resolved_.required - left_).empty() &&
        resolved_.required.size() >= (request_.min_nodes() + resolved_.ranks + counted_nodes_ > 0
                                          ? resolved_.max_nodes
                                          : resolved_.min_nodes)) {
      filter("in --nodelist", resolved_.required);
    }
    if (resolved_.quotas.size() == 1 && counted_nodes_ == resolved_.max_nodes) {
      filter("with " + quota_names_.front(), resolved_.quotas.front().nodes);
    }
    if (resolved_.pools.empty()) resolved_.pools.push_back(left_);
    resolved_.eligible = inventory_.none();
    std::vector<NodeSet> feasible;
    for (const NodeSet& wide : std::exchange(resolved_.pools, {})) {
      resolved_.pools = {wide & left_};
      largest_pool_ = std::max(largest_pool_, resolved_.pools.front().size());
      if (!fits(inventory_, resolved_, left_, idle_capacity(inventory_))) continue;
      resolved_.eligible |= feasible.emplace_back(std::move(resolved_.pools.front()));
    }
    resolved_.pools = std::move(feasible);
  }

  std::string shortfall() const {
    if (const NodeSet ruled_out = resolved_.required - left_; !ruled_out.empty()) {
      return fmt::format("and --nodelist names {}, which the rest rules out",
                         inventory_.fold(ruled_out));
    }
    if (left_.size() < resolved_.min_nodes) {
      return fmt::format("and its requirements leave {}", count_of(left_.size(), "node"));
    }
    std::string counts_text;
    const auto count = [&](const std::string& name, const NodeSet& nodes) {
      counts_text += fmt::format("{}{} leaves {}", counts_text.empty() ? "" : ", ", name,
                                 (nodes & left_).size());
    };
    for (const auto& [name, nodes] : alternatives_) count(name, nodes);
    if (largest_pool_ < resolved_.min_nodes) return "all from one alternative: " + counts_text;

    std::vector<std::uint32_t> room;
    for (const NodeId node : left_) {
      room.push_back(resolved_.per_node.capacity(inventory_[node], inventory_[node].total));
    }
    std::ranges::sort(room, std::greater());
    room.resize(std::min<std::size_t>(room.size(), resolved_.max_nodes));
    if (const std::uint64_t total = total_of(room); total < resolved_.ranks) {
      return fmt::format("and at most {} fit, on {}. Ask for less{}", total,
                         count_of(room.size(), "node"),
                         request_.oversubscribe()
                             ? ""
                             : ", or use --oversubscribe (--overcommit with Slurm's commands)");
    }
    for (std::size_t i = 0; i < quota_names_.size(); ++i) {
      count(quota_names_[i], resolved_.quotas[i].nodes);
    }
    if (counts_text.empty()) return "and no choice that includes --nodelist has room for them";
    return fmt::format("and no choice of nodes meets every term{}: {}",
                       quota_names_.size() > 1 ? ", each node counting once" : "", counts_text);
  }

  const Inventory& inventory_;
  const Request& request_;
  ResolvedRequest resolved_;
  NodeSet left_ = inventory_.all();
  std::vector<FilterStep> filters_;
  std::vector<std::pair<std::string, NodeSet>> alternatives_;
  std::vector<std::string> quota_names_;
  std::uint32_t counted_nodes_ = 0;
  std::uint32_t largest_pool_ = 0;
};

Resolver resolve(const Inventory& inventory, const Request& request,
                 std::span<const Reservation> reservations) {
  Resolver plain(inventory, request, reservations, Resolver::Preference::ignored, false);
  if (plain.is_feasible() || !request.oversubscribe()) return plain;
  return {inventory, request, reservations, Resolver::Preference::ignored, true};
}

// A preference must be well formed, but need not be possible.
std::unique_ptr<ResolvedRequest> resolve_preferred(const Inventory& inventory,
                                                   const ResolvedRequest& resolved,
                                                   std::span<const Reservation> reservations) {
  const Constraint preference =
      value_or_throw(parse_constraint(resolved.request.prefer()), "--prefer");
  for (const Term& term : preference.every) matching(inventory, term, "--prefer");
  for (const Count& count : preference.counts) matching(inventory, count.term, "--prefer");
  for (const std::vector<Term>& choice : preference.choices) {
    matching(inventory, {"", choice}, "--prefer");
  }
  try {
    Resolver both(inventory, resolved.request, reservations, Resolver::Preference::required,
                  resolved.per_node.overcommits());
    return both.is_feasible() ? std::make_unique<ResolvedRequest>(both.take_result()) : nullptr;
  } catch (const Error&) {
    return nullptr;
  }
}

// Alternates may name each other in a cycle.
std::string with_alternate(const Inventory& inventory, std::string name) {
  for (std::size_t i = 0; i < inventory.partitions().size(); ++i) {
    const auto found = inventory.partition(name);
    if (!found || (*found)->state < Partition::State::drain || (*found)->alternate.empty()) break;
    name = (*found)->alternate;
  }
  return name;
}

}  // namespace

Status check_admission(const ResolvedRequest& resolved) {
  for (const ResolvedRequest& component : resolved.components) {
    if (Status admitted = check_admission(component); !admitted) return admitted;
  }
  if (resolved.partition->state != Partition::State::drain) return {};
  return fail("the State of partition {} is DRAIN, so it takes no new jobs",
              resolved.partition->name);
}

Result<ResolvedRequest> resolve_request(const Inventory& inventory, const Request& request,
                                        std::span<const Reservation> reservations) {
  if (!request.components().empty()) return resolve_components(inventory, request, reservations);
  try {
    Resolver resolver = resolve(inventory, request, reservations);
    if (!resolver.is_feasible()) return fail(resolver.refusal());
    ResolvedRequest resolved = resolver.take_result();
    if (!request.prefer().empty())
      resolved.preferred = resolve_preferred(inventory, resolved, reservations);
    return resolved;
  } catch (const Error& error) {
    return fail(error);
  }
}

void normalize_request(const Inventory& inventory, Request& request,
                       std::span<const Reservation> reservations) {
  for (Request& component : *request.mutable_components())
    normalize_request(inventory, component, reservations);
  const std::string list = request.partition();
  if (list.find(',') == npos) return request.set_partition(with_alternate(inventory, list));
  std::string first_down;
  for (const std::string_view name : words(list, ",")) {
    request.set_partition(with_alternate(inventory, std::string(name)));
    const auto resolved = resolve_request(inventory, request, reservations);
    if (!resolved || !check_admission(*resolved)) continue;
    if (!resolved->is_in_down_partition) return;
    if (first_down.empty()) first_down = request.partition();
  }
  if (!first_down.empty()) request.set_partition(first_down);
}

std::vector<FilterStep> list_filters(const Inventory& inventory, const Request& request,
                                     std::span<const Reservation> reservations) {
  if (!request.components().empty()) return {};
  try {
    return resolve(inventory, request, reservations).filters();
  } catch (const Error&) {
    return {};
  }
}

std::string describe_need(const ResolvedRequest& resolved) {
  if (!resolved.components.empty()) {
    std::vector<std::string> needs;
    std::ranges::transform(resolved.components, std::back_inserter(needs), describe_need);
    return join(needs, ", and apart from that ");
  }
  const bool is_range = resolved.wants_max_nodes && resolved.max_nodes > resolved.min_nodes;
  std::string nodes = is_range
                          ? fmt::format("{} to {} nodes", resolved.min_nodes, resolved.max_nodes)
                          : count_of(resolved.min_nodes, "node");
  if (resolved.ranks == 0) return nodes;
  std::string ranks = count_of(resolved.ranks, "rank");
  if (resolved.request.cpus_per_rank() > 1) {
    ranks += fmt::format(" of {} CPUs", resolved.request.cpus_per_rank());
  }
  if (resolved.wants_max_nodes) return fmt::format("{} on {}", ranks, nodes);
  return resolved.min_nodes > 1 ? fmt::format("{} on at least {}", ranks, nodes) : ranks;
}

std::string format_filters(std::span<const FilterStep> filters) {
  std::string text;
  for (std::size_t i = 0; i < filters.size(); ++i) {
    text += fmt::format("{}{:>7} {}", i > 0 ? "\n" : "", filters[i].left, filters[i].requirement);
    if (i > 0) text += fmt::format(" ({} removed)", filters[i - 1].left - filters[i].left);
  }
  return text;
}

}  // namespace ramify::sched
