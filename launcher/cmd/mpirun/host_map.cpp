#include "launcher/cmd/mpirun/host_map.h"

#include <algorithm>
#include <set>

#include "base/choice.h"
#include "launcher/cmd/mpirun/dialect.h"
#include "launcher/cmd/mpirun/host_bindings.h"
#include "launcher/cmd/mpirun/rankfile.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/placement.h"

namespace ramify::cmd::mpirun {
namespace {

using MentionKind = Mention::Kind;

bool has_line_for_each_rank(const Mapping& mapping) {
  return mapping.is_sequential || mapping.has_rankfile;
}

bool wants_empty_hosts(const Mentions& mentions) {
  return std::ranges::count(mentions, MentionKind::empty, &Mention::kind) > 0;
}

// The hosts of the entries, each once.
std::vector<std::uint32_t> distinct_hosts(std::span<const Layout::Block> entries) {
  std::vector<std::uint32_t> hosts;
  std::set<std::uint32_t> seen;
  for (const Layout::Block& entry : entries) {
    if (seen.insert(entry.host).second) hosts.push_back(entry.host);
  }
  return hosts;
}

// A program with no count gets the lines that the earlier ones have left.
Status count_ranks_of_rankfile(const Mapping& mapping, std::size_t lines, spec::Tasks& tasks) {
  std::size_t ranks = 0;
  for (spec::Program& program : tasks.programs) {
    const auto rest = static_cast<std::uint32_t>(lines - std::min(lines, ranks));
    ranks += *(program.ranks = program.ranks.value_or(std::max(rest, 1U)));
  }
  if (ranks > lines) return fail("{} has no line for rank {}", *mapping.file, lines);
  return {};
}

}  // namespace

Result<HostMap> HostMap::make(const MpirunLine& line, NamedHosts hosts, Dialect by_name,
                              const InvocationContext& caller) {
  HostMap map(line, std::move(hosts));
  std::vector<const MpirunOptions*> programs;
  programs.reserve(line.segments.size());
  for (const Segment& segment : line.segments) programs.push_back(&segment.options);
  for (std::size_t i = 0; i < programs.size(); ++i) {
    // A file may hold thousands of programs, and reading one mapping copies the options of all.
    if (i > 0 && !has_placing_options(*programs[i])) {
      map.mappings_.push_back(map.mappings_.front());
      continue;
    }
    MpirunOptions options = placing_options_of(line.all, programs, i);
    const Mapping& mapping = map.mappings_.emplace_back(read_mapping(options));
    if (options.error()) return fail("{}", options.error()->message);
    if (mapping.file != map.mappings_.front().file)
      return fail("one rankfile or sequence file places all the programs. Name it once");
  }
  map.implied_ = implied_dialect(line, map.hosts_.table);
  map.is_intel_ = map.implied_ != Dialect::open_mpi && is_for_intel(line, caller.environment);
  if (map.is_intel_) map.implied_ = Dialect::hydra;
  map.dialect_ = map.implied_.value_or(by_name);
  map.host_name_ = caller.host_name;
  map.topology_.resize(map.hosts_.table.hosts().size());
  return map;
}

const Mentions& HostMap::mentions_of(std::size_t program) const {
  return hosts_.own[program] ? *hosts_.own[program] : hosts_.shared;
}

// Which mentions have a slot for each core. Open MPI counts the cores of a host that a hostfile
// names once, and Intel's launcher those of every host, unless the file is a -machinefile.
std::vector<bool> HostMap::find_counted(const Mentions& mentions, const Mapping& mapping) const {
  std::vector<bool> is_counted(mentions.size());
  if (has_line_for_each_rank(mapping) || mapping.ranks_per_unit > 0) return is_counted;
  Counts repeats(topology_.size());
  for (const Mention& mention : mentions) ++repeats[mention.host];
  const bool is_machinefile = line_->all.spelling("hostfile").find("-machine") != npos;
  for (std::size_t i = 0; const Mention& mention : mentions) {
    const bool by_default = is_intel_ ? !(mention.is_in_file && is_machinefile)
                                      : dialect_ == Dialect::open_mpi && mention.is_in_file &&
                                            repeats[mention.host] == 1;
    is_counted[i++] = mention.kind == MentionKind::all_cores || (!mention.slots && by_default);
  }
  return is_counted;
}

// Whether a given number of ranks goes to the same host however many cores that has.
bool HostMap::takes_any_number(std::size_t program) const {
  const Mentions& mentions = mentions_of(program);
  return mentions.size() == 1 && !wants_empty_hosts(mentions) &&
         !mappings_[program].forbids_oversubscribe &&
         (is_intel_ || (hosts_.is_this_machine && !hosts_.own[program]));
}

std::vector<spec::Node> HostMap::hosts_to_count(std::span<const spec::Program> programs) {
  std::set<std::size_t> hosts;
  for (std::size_t program = 0; program < programs.size(); ++program) {
    const Mapping& mapping = mappings_[program];
    const bool counts_units =
        mapping.ranks_by_unit || (mapping.ranks_per_unit > 0 && mapping.unit != Binding::NONE);
    if (!counts_units && programs[program].ranks && takes_any_number(program)) continue;
    Mentions mentions = mentions_of(program);
    if (std::erase_if(mentions, [](const Mention& any) { return any.kind == MentionKind::empty; }))
      mentions.insert(mentions.end(), hosts_.pool.begin(), hosts_.pool.end());
    const std::vector<bool> is_counted = find_counted(mentions, mapping);
    for (std::size_t i = 0; i < mentions.size(); ++i) {
      if ((is_counted[i] && mapping.default_slots == 0) ||
          (counts_units && mentions[i].slots != 0U))
        hosts.insert(mentions[i].host);
    }
  }
  counted_.assign(hosts.begin(), hosts.end());
  std::vector<spec::Node> nodes;
  nodes.reserve(counted_.size());
  for (const std::size_t host : counted_) nodes.push_back(hosts_.table.hosts()[host]);
  return nodes;
}

void HostMap::set_topology(std::span<const TopologyCounts> topology) {
  for (std::size_t i = 0; i < counted_.size(); ++i) topology_[counted_[i]] = topology[i];
}

std::uint32_t HostMap::count_of_unit(std::size_t host, Binding::Unit unit) const {
  return topology_[host] ? topology_[host]->at(unit) : 1;
}

std::uint32_t HostMap::default_slots_of(std::size_t host, const Mapping& mapping) const {
  if (mapping.default_slots > 0) return mapping.default_slots;
  if (mapping.slot_unit) return count_of_unit(host, *mapping.slot_unit);
  const auto cpu = mapping.counts_threads ? Binding::THREAD : Binding::CORE;
  return std::max(count_of_unit(host, cpu) / std::max(mapping.cores_per_rank, 1U), 1U);
}

// It leaves out the hosts that take no ranks.
HostMap::Entries HostMap::entries_of(const Mentions& mentions, const Mapping& mapping) const {
  const std::vector<bool> is_counted = find_counted(mentions, mapping);
  const Binding& binding = mapping.binding;
  Entries entries;
  std::vector<bool> is_seen(topology_.size());
  for (std::size_t i = 0; i < mentions.size(); ++i) {
    const auto host = static_cast<std::uint32_t>(mentions[i].host);
    std::uint32_t slots = has_line_for_each_rank(mapping) ? 1 : mentions[i].slots.value_or(1);
    const bool is_avoided = mapping.avoids_this_host && !mapping.file &&
                            spec::names_this_machine(hosts_.table.hosts()[host].name, host_name_);
    // A host that is listed once for each of its cores is still counted only once.
    const bool is_whole_host = mapping.ranks_per_unit > 0 || is_counted[i];
    if (slots == 0 || is_avoided || (is_whole_host && is_seen[host])) continue;
    is_seen[host] = true;
    if (mapping.ranks_per_unit > 0) {
      slots = mapping.ranks_per_unit * count_of_unit(host, mapping.unit);
    } else if (is_counted[i]) {
      slots = default_slots_of(host, mapping);
    }
    if (!binding.lists().empty() && !binding.lists_repeat())
      slots = std::min(slots, static_cast<std::uint32_t>(binding.lists_size()));
    entries.push_back({host, slots});
  }
  return entries;
}

// Applies -order-nodes, --max-vm-size and -rankmap.
Result<HostMap::Entries> HostMap::rearrange(Entries entries) const {
  const MpirunOptions& all = line_->all;
  if (const auto order = all.text("order-nodes")) {
    const auto sign = parse_choice<int>(*order, {{"ascending", 1}, {"descending", -1}});
    if (!sign) return fail("{}: {}", all.spelling("order-nodes"), sign.error().message);
    std::ranges::stable_sort(
        entries, {}, [&](const Layout::Block& entry) { return *sign * std::int64_t{entry.width}; });
  }
  if (const auto text = all.text("max-vm-size")) {
    const auto most = parse_count(*text, max_hosts);
    if (!most) return fail("{}: {}", all.spelling("max-vm-size"), most.error().message);
    std::set<std::uint32_t> kept;
    for (const Layout::Block& entry : entries) {
      if (kept.size() < *most) kept.insert(entry.host);
    }
    std::erase_if(entries, [&](const Layout::Block& entry) { return !kept.contains(entry.host); });
  }
  if (!all.has("rankmap")) return entries;
  const std::vector<std::uint32_t> hosts = distinct_hosts(entries);
  auto blocks = parse_rankmap(*all.text("rankmap"), hosts.size());
  if (!blocks) return fail("{}: {}", all.spelling("rankmap"), blocks.error().message);
  for (Layout::Block& block : *blocks) block.host = hosts[block.host];
  return blocks;
}

// Replaces each +e by hosts of the pool that the earlier programs leave without ranks, and that
// this program does not name.
Result<Mentions> HostMap::choose_empty_hosts(std::size_t program, const JobSpec& spec) const {
  const Mentions& mentions = mentions_of(program);
  if (!wants_empty_hosts(mentions)) return mentions;
  const std::vector<spec::Node>& nodes = hosts_.table.hosts();
  std::set<std::string> taken;
  if (program > 0) {
    JobSpec earlier = spec;
    earlier.tasks.programs.resize(program);
    const auto placement = spec::place_ranks(earlier, {.nodes = nodes});
    if (!placement) return fail(placement.error());
    taken.insert(placement->hosts.begin(), placement->hosts.end());
  }
  for (const Mention& mention : mentions) {
    if (mention.kind != MentionKind::empty) taken.insert(nodes[mention.host].name);
  }
  Mentions chosen;
  for (const Mention& mention : mentions) {
    if (mention.kind != MentionKind::empty) {
      chosen.push_back(mention);
      continue;
    }
    std::size_t found = 0;
    for (Mention host : hosts_.pool) {
      if (found > 0 && found == mention.host) break;
      if (host.slots == 0U || !taken.insert(nodes[host.host].name).second) continue;
      if (mention.slots) host.slots = mention.slots;
      chosen.push_back(host);
      ++found;
    }
    if (found < std::max<std::size_t>(mention.host, 1))
      return fail("+e: the job or the hostfile has only {} without ranks", count_of(found, "host"));
  }
  return chosen;
}

// Hydra takes the entries as they are written. Open MPI adds up each host's slots.
spec::Distribution HostMap::distribution_of(std::size_t program, const Entries& entries) const {
  using Method = spec::Distribution::Method;
  const Mapping& mapping = mappings_[program];
  spec::Distribution distribution{Method::sequence};
  if (dialect_ == Dialect::open_mpi && !has_line_for_each_rank(mapping)) {
    distribution.method = mapping.spreads ? Method::spread : Method::fill;
    if (mapping.ranks_by_node) distribution.block_size = 1;
    if (mapping.ranks_by_unit)
      distribution.block_size = count_of_unit(entries.front().host, mapping.unit);
  }
  for (const auto [host, slots] : entries)
    distribution.hosts.push_back({hosts_.table.hosts()[host].name, slots});
  // Open MPI's count for each host is one program's. Hydra's programs take turns with the same
  // count.
  const bool has_own_count = dialect_ == Dialect::open_mpi
                                 ? mapping.ranks_per_unit > 0
                                 : mapping.ranks_per_unit != mappings_.front().ranks_per_unit;
  distribution.has_own_slots = hosts_.own[program] || has_own_count;
  distribution.prefers_free_slots = hosts_.own[program] && !has_own_count;
  return distribution;
}

// A host's slots are the most that any list gives it. Spawned ranks take those that stay free.
std::vector<spec::Node> HostMap::nodes_of(std::vector<Entries> lists) const {
  if (!line_->all.has("max-vm-size") && !wants_empty_hosts(hosts_.shared)) {
    Mapping as_stated = mappings_.front();
    if (dialect_ == Dialect::open_mpi) as_stated.ranks_per_unit = 0;
    lists.insert(lists.begin(), entries_of(hosts_.shared, as_stated));
    if (!wants_empty_hosts(hosts_.spare)) {
      for (auto& entry : lists.emplace_back(entries_of(hosts_.spare, as_stated))) entry.width = 0;
    }
  }
  Counts slots(topology_.size());
  Entries all;
  for (const Entries& entries : lists) {
    Counts sums(slots.size());
    for (const auto [host, width] : entries) {
      sums[host] = std::min(sums[host] + width, max_ranks);
      slots[host] = std::max(slots[host], sums[host]);
    }
    all.insert(all.end(), entries.begin(), entries.end());
  }
  std::vector<spec::Node> nodes;
  for (const std::uint32_t host : distinct_hosts(all)) {
    const bool takes_any = hosts_.is_this_machine && host == hosts_.pool.front().host &&
                           !topology_[host] && mappings_.front().default_slots == 0;
    nodes.emplace_back(hosts_.table.hosts()[host]).slots =
        takes_any ? std::nullopt : std::optional(slots[host]);
  }
  return nodes;
}

Result<std::vector<spec::Node>> HostMap::distribute(JobSpec& spec) {
  std::vector<spec::Program>& programs = spec.tasks.programs;
  const bool shares_cpus = dialect_ == Dialect::hydra;
  const auto any_program = [&](bool Mapping::* flag) {
    return std::ranges::any_of(mappings_, flag);
  };
  // A line that either launcher could have run gets Hydra's map where Open MPI would refuse it.
  if (!implied_ && !wants_empty_hosts(hosts_.shared)) {
    std::uint64_t asked = 0;
    for (const spec::Program& program : programs) asked += program.ranks.value_or(0);
    std::uint64_t slots = 0;
    for (const auto entry : entries_of(hosts_.shared, mappings_.front())) slots += entry.width;
    if (asked > slots) dialect_ = Dialect::hydra;
  }
  const bool by_default =
      !any_program(&Mapping::forbids_oversubscribe) && (hosts_.is_this_machine || !implied_);
  spec.resources.request.set_oversubscribe(any_program(&Mapping::oversubscribes) || by_default ||
                                           dialect_ == Dialect::hydra ||
                                           any_program(&Mapping::is_sequential));

  if (mappings_.front().has_rankfile) {
    const Status counted =
        count_ranks_of_rankfile(mappings_.front(), hosts_.shared.size(), spec.tasks);
    if (!counted) return fail(counted.error());
  }
  std::vector<Entries> lists;
  for (std::size_t i = 0; i < programs.size(); ++i) {
    auto entries = choose_empty_hosts(i, spec).and_then(
        [&](const Mentions& mentions) { return rearrange(entries_of(mentions, mappings_[i])); });
    if (!entries) return fail(entries.error());
    if (entries->empty()) {
      return fail("no host has a slot for {}{}", quote(programs[i].command.front()),
                  mappings_[i].avoids_this_host
                      ? ", since this host is left out. Name others with -H"
                      : "");
    }
    programs[i].distribution = distribution_of(i, lists.emplace_back(std::move(*entries)));
  }
  std::vector<spec::Node> nodes = nodes_of(std::move(lists));
  const Status bound = bind_ranks(hosts_, mappings_, shares_cpus, spec.tasks, nodes);
  if (!bound) return fail(bound.error());
  return nodes;
}

}  // namespace ramify::cmd::mpirun
