#include "launcher/spec/spares.h"

#include <algorithm>
#include <set>

#include "base/host_list.h"
#include "base/layout.h"
#include "base/text.h"
#include "launcher/spec/host_names.h"

namespace ramify::spec {
namespace {

std::vector<std::string> hosts_named_by(const proto::ResourceRequest& request) {
  return expand_hosts(request.required_hosts()).value_or(std::vector<std::string>());
}

// How many nodes get ranks, if the request does not say.
Result<std::uint32_t> infer_nodes(const proto::ResourceRequest& request, std::uint32_t spares,
                                  std::optional<std::uint32_t> job_nodes) {
  const std::uint32_t ranks = request.ranks();
  if (ranks > 0 && request.ranks_per_node() > 0) return divide_up(ranks, request.ranks_per_node());
  const auto names = hosts_named_by(request);
  const auto named = static_cast<std::uint32_t>(std::set(names.begin(), names.end()).size());
  if (named > spares) return named - spares;
  if (ranks <= 1) return 1;
  if (job_nodes) return std::min(ranks, *job_nodes - spares);
  return fail(
      "--spares: how large a spare must be depends on how many nodes the {} ranks have. "
      "Give that with -N",
      ranks);
}

}  // namespace

Status check_spares(const JobSpec& spec) {
  if (spec.resources.spares == 0) return {};
  if (!spec.resources.request.components().empty()) {
    return fail(
        "--spares: no host could stand in for those of every component of a heterogeneous "
        "step. Leave it out, or give the programs the same resources");
  }
  if (spec.policy.restart.restarts > 0) return {};
  return fail(
      "--spares: a spare takes a host's place only when the step starts again, so it would "
      "never be used. Add --restarts");
}

Status check_room_for_spares(std::uint32_t with_ranks, std::uint32_t spares,
                             std::size_t available) {
  if (std::size_t{with_ranks} + spares <= available) return {};
  return fail("{} for the ranks and {} need {} hosts, but there {} only {}. Add hosts, or lower {}",
              count_of(with_ranks, "host"), count_of(spares, "spare"), with_ranks + spares,
              available == 1 ? "is" : "are", available,
              with_ranks > 1 ? "-N or --spares" : "--spares");
}

Result<proto::ResourceRequest> with_spares(proto::ResourceRequest request, SpareTerms terms,
                                           std::optional<std::uint32_t> job_nodes) {
  const std::uint32_t spares = terms.spares;
  if (spares == 0 || !request.components().empty()) return request;
  const auto check_room = [&](std::uint32_t with_ranks) {
    return job_nodes ? check_room_for_spares(with_ranks, spares, *job_nodes) : Status();
  };
  if (const Status fits = check_room(1); !fits) return fail(fits.error());
  if (terms.takes_size_of_job(request)) {
    const bool narrows = !request.constraint().empty() || !request.excluded_hosts().empty();
    request.set_min_nodes(std::max(spares + 1, narrows ? 0 : request.max_nodes()));
    request.set_max_nodes(std::max(request.min_nodes(), request.max_nodes()));
    return request;
  }

  std::uint32_t fewest = request.min_nodes();
  std::uint32_t most = std::max(fewest, request.max_nodes());
  if (fewest == 0 || terms.inherits_nodes) {
    const auto inferred = infer_nodes(request, spares, job_nodes);
    if (!inferred) return fail(inferred.error());
    fewest = most = *inferred;
  }
  if (const std::uint32_t ranks = request.ranks(); ranks > 0) {
    // The scheduler refuses these, and says why.
    const std::uint64_t ceiling = request.ranks_per_node();
    if (ranks < fewest || (ceiling > 0 && ceiling * most < ranks)) return request;
    if (ceiling > 0) fewest = std::max(fewest, divide_up(ranks, request.ranks_per_node()));
    most = std::min(most, ranks);
    request.set_ranks_per_node(divide_up(ranks, fewest));
    request.clear_ranks();
  }
  if (const Status fits = check_room(fewest); !fits) return fail(fits.error());
  request.set_min_nodes(fewest + spares);
  request.set_max_nodes(std::min(most + spares, job_nodes.value_or(max_hosts)));
  request.clear_nodes_with_fewer_gpus();
  return request;
}

Status set_spares_aside(Allocation& allocation, const Resources& wanted) {
  std::vector<Node>& nodes = allocation.nodes;
  if (Status fits = check_room_for_spares(1, wanted.spares, nodes.size()); !fits) return fits;
  const HostIndex required(hosts_named_by(wanted.request));
  std::vector<std::string> names = names_of(nodes);
  std::ranges::stable_partition(names, [&](auto& name) { return required.find(name).has_value(); });
  const std::set chosen(names.end() - wanted.spares, names.end());
  const auto is_spare = [&](const Node& node) { return chosen.contains(node.name); };
  std::ranges::copy_if(nodes, std::back_inserter(allocation.spares), is_spare);
  std::erase_if(nodes, is_spare);
  std::erase_if(allocation.spawn_nodes, is_spare);
  return {};
}

void give_slots_to_spares(Allocation& allocation) {
  if (allocation.spares.empty()) return;
  // A node without a count takes as many ranks as are needed.
  const auto room = [](const Node& node) { return node.slots.value_or(UINT32_MAX); };
  const auto slots = std::ranges::max_element(allocation.nodes, {}, room)->slots;
  for (Node& spare : allocation.spares) spare.slots = slots;
}

}  // namespace ramify::spec
