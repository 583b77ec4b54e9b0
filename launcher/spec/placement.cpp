#include "launcher/spec/placement.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "base/text.h"

namespace ramify::spec {
namespace {

struct Capacity {
  Counts slots;
  Counts stretch;  // How many more each host can take if the slots are too few.
};

Capacity capacity_of(std::span<const Node> hosts, const StepSpec& request) {
  Capacity capacity;
  for (const Node& host : hosts) {
    const auto stated = request.ranks_per_host ? request.ranks_per_host : host.slots;
    // -N spreads ranks evenly, so there a host with no count starts out with room for all.
    capacity.slots.push_back(stated.value_or(request.host_count ? max_ranks : 1));
    capacity.stretch.push_back(stated ? 0 : max_ranks);
  }
  if (request.oversubscribe && total_of(capacity.stretch) == 0) {
    std::ranges::fill(capacity.stretch, max_ranks);
  }
  return capacity;
}

Result<Counts> ranks_of_programs(const StepSpec& request, const Capacity& capacity) {
  std::uint64_t by_default = 1;
  if (request.programs.size() == 1) {
    const bool one_a_host = request.host_count && !request.ranks_per_host;
    by_default = one_a_host ? *request.host_count : total_of(capacity.slots);
  }
  Counts ranks;
  for (const ProgramRequest& program : request.programs) {
    ranks.push_back(program.ranks.value_or(std::min<std::uint64_t>(by_default, max_ranks + 1)));
  }
  if (total_of(ranks) > max_ranks) return fail("a step can have at most {} ranks", max_ranks);
  return ranks;
}

Result<Counts> ranks_of_hosts(std::uint32_t ranks, const StepSpec& request, Capacity capacity) {
  const std::uint64_t slots = total_of(capacity.slots);
  if (ranks > slots + total_of(capacity.stretch)) {
    return fail("{} do not fit in {} on {}. Add hosts or slots, or use --oversubscribe",
                count_of(ranks, "rank"), count_of(slots, "slot"),
                count_of(capacity.slots.size(), "host"));
  }
  if (request.host_count > ranks) {
    return fail("{} cannot be spread over {}. Lower -N or raise -n", count_of(ranks, "rank"),
                count_of(*request.host_count, "host"));
  }

  if (ranks > slots) {
    Counts counts =
        distribute_round_robin(static_cast<std::uint32_t>(ranks - slots), capacity.stretch);
    std::ranges::transform(counts, capacity.slots, counts.begin(), std::plus());
    return counts;
  }
  const bool spread = request.host_count || request.order == StepSpec::Order::cyclic;
  return spread ? distribute_round_robin(ranks, capacity.slots)
                : fill_in_order(ranks, std::move(capacity.slots));
}

Status check_host_limit(const Node& host, std::uint32_t ranks) {
  if (ranks <= max_ranks_per_host) return {};
  return fail("{} would get {} ranks, over the limit of {} on one host. Add hosts", host.name,
              ranks, max_ranks_per_host);
}

// Every program states its ranks, and the visits add up to them.
Result<Placement> place_by_blocks(const StepSpec& request) {
  Counts counts(request.hosts.size());
  for (const auto [host, width] : request.blocks) counts[host] += width;
  Placement placement;
  std::vector<std::uint32_t> numbers;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (const Status fits = check_host_limit(request.hosts[i], counts[i]); !fits)
      return fail(fits.error());
    numbers.push_back(static_cast<std::uint32_t>(placement.hosts.size()));
    if (counts[i] > 0) placement.hosts.push_back(request.hosts[i].name);
  }
  std::vector<Layout::Block> visits = request.blocks;
  for (Layout::Block& visit : visits) visit.host = numbers[visit.host];
  placement.layout = Layout::from_blocks(visits);
  for (const ProgramRequest& program : request.programs)
    placement.program_ranks.push_back(program.ranks.value());
  return placement;
}

}  // namespace

std::vector<std::uint32_t> Placement::program_ends() const {
  std::vector<std::uint32_t> ends;
  std::partial_sum(program_ranks.begin(), program_ranks.end(), std::back_inserter(ends));
  return ends;
}

Result<Placement> place_ranks(const StepSpec& request) {
  if (!request.blocks.empty()) return place_by_blocks(request);
  std::span hosts(request.hosts);
  if (request.host_count > hosts.size()) {
    return fail("-N asks for {}, but there {} only {}. Name more with -H or --hostfile",
                count_of(*request.host_count, "host"), hosts.size() == 1 ? "is" : "are",
                hosts.size());
  }
  hosts = hosts.first(request.host_count.value_or(hosts.size()));

  const Capacity capacity = capacity_of(hosts, request);
  auto program_ranks = ranks_of_programs(request, capacity);
  if (!program_ranks) return fail(program_ranks.error());
  auto counts =
      ranks_of_hosts(static_cast<std::uint32_t>(total_of(*program_ranks)), request, capacity);
  if (!counts) return fail(counts.error());

  Placement placement{.program_ranks = std::move(*program_ranks)};
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    if (const Status fits = check_host_limit(hosts[i], (*counts)[i]); !fits)
      return fail(fits.error());
    if ((*counts)[i] > 0) placement.hosts.push_back(hosts[i].name);
  }
  std::erase(*counts, 0);
  placement.layout =
      request.order == StepSpec::Order::cyclic ? Layout::cyclic(*counts) : Layout::block(*counts);
  return placement;
}

std::string describe(const RankSet& ranks) {
  return fmt::format("{} {}", ranks.size() == 1 ? "rank" : "ranks", ranks.to_string());
}

std::string describe(const Placement& placement, const StepSpec& request) {
  std::string text;
  for (std::uint32_t host = 0; host < placement.hosts.size(); ++host) {
    text += fmt::format("{}: {}\n", placement.hosts[host],
                        describe(placement.layout.ranks_on(HostId{host})));
  }
  if (request.programs.size() == 1) return text;

  Range ranks;
  for (std::size_t i = 0; i < request.programs.size(); ++i) {
    ranks = {ranks.end, ranks.end + placement.program_ranks[i]};
    text += fmt::format("program {}: {}\n", quote(request.programs[i].command.front()),
                        describe(RankSet(ranks)));
  }
  return text;
}

}  // namespace ramify::spec
