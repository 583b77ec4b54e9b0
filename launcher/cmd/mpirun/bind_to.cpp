#include "launcher/cmd/mpirun/bind_to.h"

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "base/choice.h"
#include "launcher/cmd/binding_options.h"

namespace ramify::cmd::mpirun {
namespace {

constexpr std::uint32_t max_sockets = 256;

constexpr auto unit_names = std::to_array<std::pair<Binding::Unit, std::string_view>>({
    {Binding::NONE, "none node board machine"},
    {Binding::THREAD, "hwthread thread depth"},
    {Binding::CORE, "slot core l1cache l1dcache l1icache l1ucache"},
    {Binding::L2, "l2cache l2dcache l2icache l2ucache"},
    {Binding::L3, "l3cache l3dcache l3icache l3ucache"},
    {Binding::NUMA, "numa"},
    {Binding::SOCKET, "socket package"},
});

// Hydra's gpu, ib0 or pci:ID, and Open MPI's dist.
bool names_device(std::string_view word) {
  const std::string_view kind = word.substr(0, word.find_first_of(digits));
  return std::ranges::count(words("dist pci gpu ib en eth hfi hsn"), kind) > 0;
}

// Adds a part for each of the sockets, or one part if none is named.
Status add_slots(Binding::CpuList& list, std::optional<std::string_view> sockets,
                 std::string_view cores, bool counts_threads) {
  Binding::CpuList part;
  part.set_counts_cores(true);
  part.set_counts_threads(counts_threads);
  if (cores.starts_with('c')) cores.remove_prefix(1);
  if (cores != "*") {
    const auto numbers = parse_cpu_list(cores);
    if (!numbers) return fail(numbers.error());
    store_ranges(*numbers, *part.mutable_bounds());
  }
  if (sockets.value_or("*") == "*") {
    *list.add_parts() = part;
    return {};
  }
  const auto numbers = parse_cpu_list(*sockets);
  if (!numbers || numbers->ranges().back().end > max_sockets)
    return fail("{} is not a socket's number", quote(*sockets));
  for (const Cpu socket : numbers->members()) {
    part.set_socket(number(socket));
    *list.add_parts() = part;
  }
  return {};
}

// Linux's numbers of CPUs, for one rank after another. '+' joins those of one rank.
Status read_cpus_of_ranks(std::string_view text, char separator, Binding& binding) {
  binding.clear_lists();
  for (const std::string_view part : split(text, separator)) {
    std::string list(part);
    std::ranges::replace(list, '+', ',');
    const auto cpus = parse_cpu_list(list);
    if (!cpus) return fail(cpus.error());
    store_ranges(*cpus, *binding.add_lists()->mutable_bounds());
  }
  binding.set_lists_repeat(true);
  return {};
}

Status read_intel_order(std::string_view value, Binding& binding) {
  return parse_choice<Binding::Order>(value, {{"bunch", Binding::PACKED},
                                              {"compact", Binding::PACKED},
                                              {"range", Binding::PACKED},
                                              {"scatter", Binding::SPREAD},
                                              {"spread", Binding::SPREAD}})
      .map([&](Binding::Order order) { binding.set_order(order); });
}

Status read_intel_domain(std::string_view value, Binding& binding) {
  // Only a size has a layout. As in Intel's launcher, one after a unit is passed over.
  const auto parts = split(value, ':');
  if (const auto cpus = parse_count(parts.front(), max_cpus)) {
    binding.set_unit(Binding::THREAD);
    binding.set_cpus_per_rank(*cpus);
    return parts.size() > 1 ? read_intel_order(parts[1], binding) : Status();
  }
  const auto unit = parse_choice<Binding::Unit>(parts.front(), {{"cell", binding.unit()},
                                                                {"core", Binding::CORE},
                                                                {"cache1", Binding::CORE},
                                                                {"cache2", Binding::L2},
                                                                {"cache3", Binding::L3},
                                                                {"cache", Binding::L3},
                                                                {"numa", Binding::NUMA},
                                                                {"socket", Binding::SOCKET},
                                                                {"sock", Binding::SOCKET},
                                                                {"node", Binding::NONE}});
  if (!unit) return fail("{}. Or give each rank's number of CPUs", unit.error().message);
  binding.set_unit(*unit);
  return {};
}

Status read_intel_key(std::string_view key, std::string_view value, Binding& binding) {
  if (key == "cell") {
    return parse_choice<Binding::Unit>(value, {{"unit", Binding::THREAD}, {"core", Binding::CORE}})
        .map([&](Binding::Unit unit) { binding.set_unit(unit); });
  }
  if (key == "domain") return read_intel_domain(value, binding);
  if (key == "map" && value.find_first_of(digits) == 0)
    return read_cpus_of_ranks(value, ',', binding);
  if (key == "map" || key == "order") return read_intel_order(value, binding);
  if (key == "pin") return {};
  return fail("{} is none of pin, cell, map, domain and order", quote(key));
}

// Such as "cell=core;map=scatter".
Status read_intel_binding(std::string_view text, Binding& binding) {
  const auto settings = words(text, "; \"");
  binding.set_unit(Binding::CORE);
  for (const std::string_view setting : settings) {
    const std::string_view key = setting.substr(0, setting.find('='));
    const std::string_view value = setting.substr(setting.find('=') + 1);
    if (key == "pin" && std::ranges::count(words("0 off no disable"), value) > 0) {
      binding.Clear();
      binding.set_unit(Binding::NONE);
      break;
    }
    if (Status read = read_intel_key(key, value, binding); !read) return read;
  }
  return {};
}

Status read_binding_qualifier(std::string_view word, Mapping& mapping) {
  Binding& binding = mapping.binding;
  if (const auto count = parse_count(word, max_cpus)) {  // Hydra's core:2 or socket:2.
    if (cgroup::affinity::is_wider_than_core(binding.unit())) {
      binding.set_units_per_rank(*count);
    } else {
      mapping.cores_per_rank = *count;
    }
    return {};
  }
  const auto name = complete_word(word, "overload-allowed no-overload if-supported ordered report");
  if (!name) {
    return fail("{} is none of OVERLOAD-ALLOWED, NO-OVERLOAD, IF-SUPPORTED, ORDERED and REPORT",
                quote(word));
  }
  if (name == "overload-allowed") binding.set_overload(Binding::SHARES);
  if (name == "no-overload") binding.set_overload(Binding::FAILS);
  if (name == "report") binding.set_show(true);
  return {};
}

}  // namespace

std::optional<std::string_view> complete_word(std::string_view word, std::string_view names) {
  const std::string lower = lowercase(word);
  std::vector<std::string_view> matches = words(names);
  if (const auto exact = std::ranges::find(matches, lower); exact != matches.end()) return *exact;
  std::erase_if(matches, [&](std::string_view name) { return !name.starts_with(lower); });
  return matches.size() == 1 ? std::optional(matches.front()) : std::nullopt;
}

Result<Binding::Unit> parse_unit(std::string_view word) {
  const std::string lower = lowercase(word);
  std::set<Binding::Unit> matches;
  for (const auto& [unit, names] : unit_names) {
    const auto begins_so = [&](std::string_view name) { return name.starts_with(lower); };
    if (std::ranges::any_of(words(names), begins_so)) matches.insert(unit);
  }
  if (matches.size() == 1) return *matches.begin();
  if (names_device(lower))
    return fail("ranks are not placed by a device. Use numa, or list the CPUs near it");
  return fail(
      "{} is none of slot, hwthread, core, l1cache, l2cache, l3cache, numa, socket, package and "
      "node",
      quote(word));
}

Result<Binding::CpuList> parse_slot_list(std::string_view text, bool counts_threads) {
  const std::string lower = lowercase(text);
  Binding::CpuList list;
  for (std::string_view group : words(lower, ";")) {
    const bool has_prefix = group.starts_with('s') || group.starts_with('p');
    if (has_prefix) group.remove_prefix(1);
    std::optional<std::string_view> sockets;
    for (const std::string_view piece : split(group, ',')) {
      const std::size_t colon = piece.find(':');
      if (colon != npos) sockets = piece.substr(0, colon);
      const Status added = has_prefix && !sockets
                               ? add_slots(list, piece, "*", false)
                               : add_slots(list, sockets, piece.substr(colon + 1), counts_threads);
      if (!added) return fail(added.error());
    }
  }
  if (list.parts().empty()) return fail("the list names no core");
  return list;
}

Status bind_to_cores(std::string_view list, bool is_ordered, Mapping& mapping) {
  Binding& binding = mapping.binding;
  auto all = parse_slot_list(list, mapping.counts_threads);
  if (!all) return fail(all.error());
  binding.clear_lists();
  binding.set_lists_repeat(!is_ordered || binding.overload() == Binding::SHARES);
  if (!is_ordered) {
    *binding.add_lists() = std::move(*all);
    return {};
  }
  for (Binding::CpuList part : all->parts()) {
    if (part.bounds().empty()) *binding.add_lists() = part;
    for (const Cpu core : load_ranges<Cpu>(part.bounds()).members()) {
      part.clear_bounds();
      store_ranges(CpuSet({number(core), number(core) + 1}), *part.mutable_bounds());
      *binding.add_lists() = part;
    }
    if (std::cmp_greater(binding.lists_size(), max_ranks_per_host))
      return fail("a list has at most {} cores", max_ranks_per_host);
  }
  return {};
}

Status read_bind_to(std::string_view text, Mapping& mapping) {
  Binding& binding = mapping.binding;
  std::string lower = lowercase(text);
  for (const std::string_view verbose : {"verbose,", ",verbose"}) {
    if (const std::size_t at = lower.find(verbose); at != npos)
      binding.set_show(!lower.erase(at, verbose.size()).empty());
  }
  if (lower.find('=') < lower.find(':')) return read_intel_binding(lower, binding);
  // Cray's launcher separates the ranks by colons, and Hydra by commas.
  if (lower.starts_with("list:")) return read_cpus_of_ranks(lower.substr(5), ':', binding);
  if (lower.starts_with("user:")) return read_cpus_of_ranks(lower.substr(5), ',', binding);

  const std::string_view first = split(lower, ':').front();
  if (first == "rr") {  // Linux numbers a thread of every core before the second of any.
    binding.set_unit(Binding::THREAD);
    binding.set_domain(Binding::CORE);
    binding.set_order(Binding::SPREAD);
  } else if (first.empty() || first == "cpu-list" || first == "cpulist") {
    if (binding.unit() == Binding::UNSPECIFIED) binding.set_unit(Binding::CORE);
  } else {
    const auto unit = parse_unit(first);
    if (!unit) return fail(unit.error());
    binding.set_unit(*unit);
  }
  for (const std::string_view word : words(std::string_view(lower).substr(first.size()), ":,")) {
    if (Status read = read_binding_qualifier(word, mapping); !read) return read;
  }
  return {};
}

}  // namespace ramify::cmd::mpirun
