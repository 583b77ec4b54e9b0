#include "sched/components.h"

#include <algorithm>

namespace ramify::sched {
namespace {

// This covers every order of four components.
constexpr int max_orders_tried = 24;

// A component, and the nodes that have room for it.
struct Component {
  const ResolvedRequest* resolved;
  Candidates candidates;
};

// Places one component, avoiding the nodes of each later component where it can.
std::optional<Placement> solve_sparing(const Inventory& inventory, const Component& current,
                                       const NodeSet& taken,
                                       std::span<const Component* const> later) {
  Candidates candidates = current.candidates;
  candidates.nodes -= taken;
  for (const Component* other : later) {
    Candidates narrower{candidates.nodes - other->candidates.nodes, candidates.capacity};
    if (is_solvable(*current.resolved, narrower)) candidates = std::move(narrower);
  }
  return solve(inventory, *current.resolved, candidates);
}

// Given a range of nodes, the solver takes as many as it can, and might starve other components.
Request with_fewest_nodes(Request request) {
  if (request.min_nodes() > 0) request.set_max_nodes(request.min_nodes());
  return request;
}

}  // namespace

Result<ResolvedRequest> resolve_components(const Inventory& inventory, const Request& request,
                                           std::span<const Reservation> reservations) {
  if (request.components().size() > static_cast<int>(max_components))
    return fail("a job has at most {} components", max_components);
  ResolvedRequest joint{.request = request,
                        .min_nodes = 0,
                        .required = inventory.none(),
                        .eligible = inventory.none()};
  for (const Request& each : request.components()) {
    if (each.reservation() != request.reservation())
      return fail("--reservation: the components of a job share one");
    auto resolved = resolve_request(inventory, with_fewest_nodes(each), reservations);
    if (!resolved) resolved = resolve_request(inventory, each, reservations);
    if (!resolved)
      return fail(resolved.error().code, "component {}: {}", joint.components.size(),
                  resolved.error().message);
    if (resolved->time_limit && (!joint.time_limit || resolved->time_limit < joint.time_limit))
      joint.time_limit = resolved->time_limit;
    joint.is_in_down_partition |= resolved->is_in_down_partition;
    joint.min_nodes += resolved->min_nodes;
    joint.eligible |= resolved->eligible;
    joint.components.push_back(std::move(*resolved));
  }
  joint.partition = joint.components.front().partition;
  joint.overtime = joint.partition->overtime;
  for (ResolvedRequest& component : joint.components) {
    component.time_limit = joint.time_limit;
    component.overtime = joint.overtime;
  }
  if (fits(inventory, joint, joint.eligible, idle_capacity(inventory))) return joint;
  return fail(
      ErrorCode::unsatisfiable,
      "this can never run: it needs {}, and no way was found to give each component nodes of its "
      "own among {}. Ask for less, or name the nodes with --nodelist",
      describe_need(joint), inventory.fold(joint.eligible));
}

std::optional<std::vector<Placement>> solve_disjoint(const Inventory& inventory,
                                                     const ResolvedRequest& resolved,
                                                     const NodeSet& nodes,
                                                     const Capacity& capacity) {
  std::vector<Component> components;
  for (const ResolvedRequest& component : resolved.components) {
    const auto room = [&](NodeId node) { return capacity(component, node); };
    Candidates candidates{(nodes & component.eligible).where(room), room};
    if (!is_solvable(component, candidates)) return std::nullopt;
    components.push_back({&component, std::move(candidates)});
  }

  // The component with the fewest candidate nodes goes first.
  const auto choice_of = [](const Component* current) {
    return std::tuple(current->resolved->required.empty(), current->candidates.nodes.size(),
                      current);
  };
  std::vector<const Component*> order;
  order.reserve(components.size());
  for (const Component& current : components) order.push_back(&current);
  std::ranges::sort(order, {}, choice_of);
  for (int tried = 0; tried < max_orders_tried; ++tried) {
    std::vector<Placement> placements(order.size());
    NodeSet taken = inventory.none();
    auto next = order.begin();
    for (; next != order.end(); ++next) {
      auto placement = solve_sparing(inventory, **next, taken, {next + 1, order.end()});
      if (!placement) break;
      taken |= nodes_of(inventory, *placement);
      placements[*next - components.data()] = std::move(*placement);
    }
    if (next == order.end()) return placements;
    if (!std::ranges::next_permutation(order, {}, choice_of).found) break;
  }
  return std::nullopt;
}

bool fits(const Inventory& inventory, const ResolvedRequest& resolved, const NodeSet& nodes,
          const Capacity& capacity) {
  if (!resolved.components.empty())
    return solve_disjoint(inventory, resolved, nodes, capacity).has_value();
  return is_solvable(resolved, {nodes, [&](NodeId node) { return capacity(resolved, node); }});
}

}  // namespace ramify::sched
