#include <map>

#include "base/text.h"
#include "cgroup/affinity/binding_map.h"

// The cores are grouped into domains: the binding's units if those are wider than a core, and
// otherwise those that it names, or the sockets. Each domain is cut into slots with room for one
// rank, and the ranks take the slots in the order asked for. With a wide unit, each slot is then
// widened to its domain.

namespace ramify::cgroup::affinity {
namespace {

using Domain = std::vector<Core>;
using Slots = std::vector<CpuSet>;

bool is_wide(const Binding& binding) { return is_wider_than_core(binding.unit()); }

bool is_spread(const Binding& binding) {
  return binding.order() == Binding::BY_UNIT ? is_wide(binding)
                                             : binding.order() == Binding::SPREAD;
}

// Concatenates the rows, or if `interleaved`, takes `block` items from each in turn.
template <class T>
std::vector<T> merge_rows(const std::vector<std::vector<T>>& rows, bool interleaved,
                          std::size_t block = 1) {
  std::multimap<std::size_t, const T*> by_turn;
  for (const std::vector<T>& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i)
      by_turn.emplace(interleaved ? i / block : 0, &row[i]);
  }
  std::vector<T> merged;
  merged.reserve(by_turn.size());
  for (const auto& [order, item] : by_turn) merged.push_back(*item);
  return merged;
}

std::uint32_t domain_number(Binding::Unit unit, const Core& core, std::uint32_t position) {
  switch (unit) {
    case Binding::CORE: return position;
    case Binding::L2: return core.l2;
    case Binding::L3: return core.l3;
    case Binding::NUMA: return number(core.numa);
    default: return core.socket;
  }
}

std::vector<Domain> domains_of(const Binding& binding, std::span<const Core> cores) {
  const Binding::Unit unit = is_wide(binding) ? binding.unit() : binding.domain();
  const std::uint32_t units = std::max(binding.units_per_rank(), 1U);
  std::map<std::uint32_t, Domain> domains;
  for (std::uint32_t position = 0; const Core& core : cores)
    domains[domain_number(unit, core, position++) / units].push_back(core);
  std::vector<std::vector<Domain>> by_socket;
  for (auto& [key, domain] : domains) {
    const std::size_t socket = domain.front().socket;
    by_socket.resize(std::max(by_socket.size(), socket + 1));
    by_socket[socket].push_back(std::move(domain));
  }
  return merge_rows(by_socket, is_spread(binding) && binding.domain() == Binding::UNSPECIFIED);
}

// The smallest pieces that a rank can get for itself: whole cores, or else hardware threads.
std::vector<CpuSet> units_of(const Domain& domain, bool by_thread) {
  std::vector<CpuSet> units;
  for (const Core& core : domain) {
    if (by_thread) {
      for (const Cpu cpu : core.cpus.members()) units.emplace_back().insert(cpu);
    } else {
      units.push_back(core.cpus);
    }
  }
  return units;
}

// Leaves in `units` the remainder that is too small for another slot.
Slots cut_slots(std::vector<CpuSet>& units, const Binding& binding) {
  Slots slots;
  CpuSet slot;
  auto unused = units.begin();
  for (auto next = units.begin(); next != units.end();) {
    slot |= *next++;
    const std::size_t size = binding.counts_cores() ? next - unused : slot.size();
    if (size < binding.cpus_per_rank()) continue;
    slots.push_back(std::exchange(slot, {}));
    unused = next;
  }
  units.erase(units.begin(), unused);
  return slots;
}

// Orders the slots so that every core has one rank before any has two.
Slots interleave_by_core(const Slots& slots, const Domain& domain) {
  std::vector<Slots> by_core(domain.size());
  std::size_t core = 0;
  for (const CpuSet& slot : slots) {
    while (!slot.intersects(domain[core].cpus)) ++core;
    by_core[core].push_back(slot);
  }
  return merge_rows(by_core, true);
}

// Slots that straddle domains come later, and those that straddle sockets last, so that they are
// used only when the others run out.
Slots slots_in(const Binding& binding, std::span<const Domain> domains, bool by_thread) {
  std::vector<Slots> by_domain;
  std::map<std::uint32_t, std::vector<CpuSet>> left_in_socket;
  for (const Domain& domain : domains) {
    std::vector<CpuSet> units = units_of(domain, by_thread);
    by_domain.push_back(cut_slots(units, binding));
    if (is_spread(binding)) by_domain.back() = interleave_by_core(by_domain.back(), domain);
    std::ranges::move(units, std::back_inserter(left_in_socket[domain.front().socket]));
  }
  std::vector<Slots> by_socket;
  std::vector<CpuSet> left;
  for (auto& [socket, units] : left_in_socket) {
    by_socket.push_back(cut_slots(units, binding));
    std::ranges::move(units, std::back_inserter(left));
  }
  const bool interleaved = is_spread(binding);
  return merge_rows<CpuSet>({merge_rows(by_domain, interleaved, std::max(binding.block_size(), 1U)),
                             merge_rows(by_socket, interleaved), cut_slots(left, binding)},
                            false);
}

void widen(Slots& slots, std::span<const Domain> domains) {
  for (const Domain& domain : domains) {
    const CpuSet whole = cpus_of(domain);
    for (CpuSet& slot : slots) {
      if (slot.intersects(whole)) slot |= whole;
    }
  }
}

Result<CpuSet> cpus_of_list(const Binding::CpuList& list, const std::vector<Core>& allowed) {
  CpuSet cpus;
  for (const Binding::CpuList& part : list.parts()) {
    auto more = cpus_of_list(part, allowed);
    if (!more) return more;
    cpus |= *more;
  }
  if (!list.parts().empty()) return cpus;

  auto named = load_ranges<Cpu>(list.bounds());
  if (!list.counts_cores()) return named;
  std::vector<Core> cores = allowed;
  std::erase_if(
      cores, [&](const Core& core) { return list.has_socket() && core.socket != list.socket(); });
  if (cores.empty()) return fail("socket {}, where it may use no core", list.socket());
  if (named.empty()) return cpus_of(cores);
  const std::vector<CpuSet> units = units_of(cores, list.counts_threads());
  if (named.ranges().back().end > units.size()) {
    const char* noun = list.counts_threads() ? "thread" : "core";
    return fail("{} {}{}, where it may use {}. Choose among those", noun, named.to_string(),
                list.has_socket() ? fmt::format(" of socket {}", list.socket()) : "",
                count_of(units.size(), noun));
  }
  for (const Cpu index : named.members()) cpus |= units[number(index)];
  return cpus;
}

// Takes every `stride`th slot, and then those that follow each of them.
Slots with_stride(const Slots& slots, std::uint32_t stride) {
  std::vector<Slots> by_offset(stride);
  for (std::size_t i = 0; i < slots.size(); ++i) by_offset[i % stride].push_back(slots[i]);
  return merge_rows(by_offset, false);
}

// Returns slots for as many of the ranks as there is room for.
Slots assign_slots(const Binding& binding, std::span<const Core> cores, std::size_t ranks) {
  const std::vector<Domain> domains = domains_of(binding, cores);
  Slots slots = slots_in(binding, domains, binding.unit() == Binding::THREAD);
  // Ranks that share a wide unit need no core to themselves.
  if (is_wide(binding) && slots.size() < ranks) slots = slots_in(binding, domains, true);
  if (binding.stride() > 1) slots = with_stride(slots, binding.stride());
  slots.resize(std::min(slots.size(), ranks));
  if (binding.numbers_in_order()) {
    std::ranges::stable_sort(slots, {}, [&](const CpuSet& slot) {
      return std::ranges::find_if(cores,
                                  [&](const Core& any) { return any.cpus.intersects(slot); });
    });
  }
  if (is_wide(binding)) widen(slots, domains);
  return slots;
}

// This host's ranks go round the slots, however many ranks share each.
Slots share_slots(const Slots& slots, HostSlice slice) {
  Slots shared;
  for (std::uint32_t i = 0; i < slice.own; ++i)
    shared.push_back(slots[(slice.before + i) % slots.size()]);
  return shared;
}

}  // namespace

bool is_wider_than_core(Binding::Unit unit) {
  return unit == Binding::L2 || unit == Binding::L3 || unit == Binding::NUMA ||
         unit == Binding::SOCKET;
}

bool asks_for_pinning(const Binding& binding) {
  if (!binding.lists().empty()) return true;
  return binding.unit() == Binding::UNSPECIFIED ? binding.cpus_per_rank() > 0
                                                : binding.unit() != Binding::NONE;
}

Result<std::vector<CpuSet>> listed_cpus(const Binding& binding, const Machine& machine,
                                        const CpuSet& allowed, std::span<const Rank> ranks) {
  if (!binding.lists_repeat() && std::cmp_less(binding.lists_size(), ranks.size())) {
    return fail("it has {}, but the CPUs are listed for only {}. Give one list for each rank there",
                count_of(ranks.size(), "rank"), binding.lists_size());
  }
  const std::vector<Core> cores = machine.within(allowed).cores;
  Slots slots;
  for (const Rank rank : ranks) {
    const auto cpus =
        cpus_of_list(binding.lists(static_cast<int>(slots.size() % binding.lists_size())), cores);
    if (!cpus) return fail("rank {} is to run on {}", number(rank), cpus.error().message);
    const CpuSet outside = slots.emplace_back(*cpus) - allowed;
    if (!outside.empty()) {
      return fail("rank {} is to run on CPU {}, but the allowed CPUs are {}. Choose among those",
                  number(rank), outside.ranges().front().first, allowed.to_string());
    }
  }
  return slots;
}

// The reasons leave out how many ranks this host has, so that equal hosts send one warning.
Result<std::vector<CpuSet>> choose_cpus(const Binding& binding, const Machine& allowed,
                                        const CpuSet& taken, HostSlice slice) {
  const CpuSet all = cpus_of(allowed.cores);
  const Slots room = assign_slots(binding, allowed.cores, slice.total);
  const bool may_share = binding.overload() == Binding::SHARES && !room.empty();
  if (room.size() < slice.total) {
    if (may_share) return share_slots(room, slice);
    return fail("the allowed CPUs, {}, have room for {}. Ask for fewer ranks or CPUs",
                all.to_string(), count_of(room.size(), "such rank"));
  }

  // A wide unit takes every free core in it, which would leave nothing for the next virtual host.
  std::vector<Core> cores = is_wide(binding) ? slice.of(allowed.cores) : allowed.cores;
  std::erase_if(cores, [&](const Core& core) { return core.cpus.intersects(taken); });
  Slots slots = assign_slots(binding, cores, slice.own);
  if (slots.size() == slice.own) return slots;
  if (may_share) return share_slots(room, slice);
  if (taken.empty()) return fail("the virtual hosts would share a core. Ask for fewer of them");
  return fail("other ranks hold too many of the cores. Wait for them, or list the CPUs to share");
}

}  // namespace ramify::cgroup::affinity
