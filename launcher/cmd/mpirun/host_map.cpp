#include "launcher/cmd/mpirun/host_map.h"

namespace ramify::cmd::mpirun {
namespace {

using Mentions = HostList::Mentions;

Mentions mentions_since(const spec::HostTable& table, std::size_t first) {
  return {table.mentions().begin() + static_cast<std::ptrdiff_t>(first), table.mentions().end()};
}

// Beside a hostfile, --host chooses among its hosts.
Result<Mentions> add_named_hosts(const MpirunOptions& options, spec::HostTable& table) {
  std::size_t first = table.mentions().size();
  for (const auto& file : options.all("hostfile")) {
    if (const Status added = table.add_file(file.values.front()); !added)
      return fail("{}: {}", file.source, added.error().message);
  }
  if (!options.has("host")) return mentions_since(table, first);
  first = table.mentions().size();
  for (const auto& list : options.all("host")) {
    if (const Status added = table.add_list(list.values.front()); !added)
      return fail("{}: {}", list.source, added.error().message);
  }
  Mentions listed = mentions_since(table, first);
  for (spec::HostTable::Mention& mention : listed) mention.slots = mention.slots.value_or(1);
  return listed;
}

std::optional<Dialect> implied_dialect(const MpirunOptions& all, const Mapping& mapping,
                                       const spec::HostTable& table) {
  const auto uses = [&](std::span<const Option> options) {
    return std::ranges::any_of(options,
                               [&](const Option& option) { return all.has(MpirunOption(option)); });
  };
  const bool maps_as_open_mpi = mapping.spreads || all.text_or("map-by").starts_with("ppr");
  if (all.has("rank-by") || mapping.forbids_oversubscribe) return Dialect::open_mpi;
  if (all.has("ppn") || all.has("rr") || mapping.is_sequential) return Dialect::hydra;
  if (uses(open_mpi_options) || all.spelling("host").ends_with("-H") || table.has_slots_key() ||
      maps_as_open_mpi)
    return Dialect::open_mpi;
  if (uses(hydra_options) || all.spelling("host").ends_with("-hosts") ||
      all.spelling("hostfile").ends_with("-f") || table.has_colon_in_file())
    return Dialect::hydra;
  return std::nullopt;
}

}  // namespace

Result<HostList> read_hosts(const MpirunLine& line, std::span<const spec::Node> job_nodes,
                            const std::string& host_name) {
  HostList hosts;
  auto shared = add_named_hosts(line.first, hosts.table);
  if (!shared) return fail(shared.error());
  hosts.shared = std::move(*shared);
  for (const Segment& segment : line.segments) {
    // The options of the first program are those of `line.first`, unless a file holds the programs.
    const bool is_shared = hosts.own.empty() && !line.has_file;
    hosts.own.emplace_back();
    if (is_shared || (!segment.options.has("host") && !segment.options.has("hostfile"))) continue;
    auto named = add_named_hosts(segment.options, hosts.table);
    if (!named) return fail(named.error());
    hosts.own.back() = std::move(*named);
  }
  const auto has_own = [](const std::optional<Mentions>& own) { return own.has_value(); };
  if (!hosts.shared.empty() || std::ranges::all_of(hosts.own, has_own)) return hosts;

  const std::size_t first = hosts.table.mentions().size();
  hosts.is_this_machine = job_nodes.empty();
  if (job_nodes.empty()) std::ignore = hosts.table.add_list(spec::usable_host_name(host_name));
  for (const spec::Node& node : job_nodes) {
    const Status added = hosts.table.add_list(fmt::format("{}:{}", node.name, *node.slots));
    if (!added) return fail(added.error());
  }
  hosts.shared = mentions_since(hosts.table, first);
  return hosts;
}

HostMap::HostMap(const MpirunLine& line, const Mapping& mapping, const HostList& hosts,
                 Dialect by_name)
    : line_(line),
      mapping_(mapping),
      hosts_(hosts),
      implied_(implied_dialect(line.all, mapping, hosts.table)),
      dialect_(implied_.value_or(by_name)) {}

bool HostMap::needs_topology(std::span<const spec::Program> programs) const {
  if (mapping_.ranks_per_unit > 0) return mapping_.unit != Binding::NONE;
  const auto has_slots = [](const spec::Node& host) { return host.slots.has_value(); };
  const bool lacks_slots = !std::ranges::all_of(hosts_.table.hosts(), has_slots) &&
                           (line_.all.has("hostfile") || hosts_.is_this_machine);
  const bool has_counts = std::ranges::all_of(
      programs, [](const spec::Program& each) { return each.ranks.has_value(); });
  const bool takes_any_number =
      hosts_.is_this_machine && has_counts && !mapping_.forbids_oversubscribe;
  return dialect_ == Dialect::open_mpi && lacks_slots && !takes_any_number;
}

std::vector<spec::Distribution::Entry> HostMap::entries_of(const Mentions& mentions) const {
  const std::vector<spec::Node>& nodes = hosts_.table.hosts();
  const auto core = mapping_.counts_threads ? Binding::THREAD : Binding::CORE;
  std::vector<spec::Distribution::Entry> entries;
  std::vector<bool> seen(nodes.size());
  for (const auto& [host, stated] : mentions) {
    std::uint32_t slots = mapping_.is_sequential ? 1 : stated.value_or(1);
    if (mapping_.ranks_per_unit > 0) {
      // A host that is listed once for each of its cores still takes only this many.
      const std::uint32_t units = topology_.empty() ? 1 : topology_[host].at(mapping_.unit);
      slots = seen[host] ? 0 : mapping_.ranks_per_unit * units;
    } else if (dialect_ == Dialect::open_mpi && !nodes[host].slots && !topology_.empty()) {
      slots = std::max(topology_[host].at(core) / std::max(mapping_.cores_per_rank, 1U), 1U);
    }
    seen[host] = true;
    entries.push_back({nodes[host].name, slots});
  }
  return entries;
}

std::vector<spec::Node> HostMap::distribute(JobSpec& spec) {
  std::vector<spec::Node> nodes = hosts_.table.hosts();
  Counts slots(nodes.size());
  for (std::size_t i = 0; const auto& entry : entries_of(hosts_.shared))
    slots[hosts_.shared[i++].host] += entry.slots;
  if (!hosts_.is_this_machine || !topology_.empty()) {
    for (std::size_t host = 0; host < nodes.size(); ++host) nodes[host].slots = slots[host];
  }

  // A line that either launcher could have run gets Hydra's map where Open MPI would refuse it.
  std::uint64_t asked = 0;
  for (const spec::Program& program : spec.tasks.programs) asked += program.ranks.value_or(0);
  if (!implied_ && asked > total_of(slots)) dialect_ = Dialect::hydra;
  const bool by_default = !mapping_.forbids_oversubscribe && (hosts_.is_this_machine || !implied_);
  spec.resources.request.set_oversubscribe(mapping_.oversubscribes || by_default ||
                                           dialect_ == Dialect::hydra);

  // Hydra takes the entries as they are written. Open MPI adds up each host's slots.
  using Method = spec::Distribution::Method;
  spec::Distribution method{Method::sequence};
  if (dialect_ == Dialect::open_mpi)
    method = {mapping_.spreads ? Method::spread : Method::fill,
              mapping_.ranks_by_node ? 1 : max_ranks};
  for (std::size_t i = 0; i < hosts_.own.size(); ++i) {
    spec::Distribution& own = spec.tasks.programs[i].distribution.emplace(method);
    own.hosts = entries_of(hosts_.own[i].value_or(hosts_.shared));
    own.has_own_slots = hosts_.own[i].has_value();
  }
  return nodes;
}

}  // namespace ramify::cmd::mpirun
