#include "launcher/cmd/mpirun/placing.h"

#include <set>

#include "cgroup/affinity/machine.h"
#include "launcher/cmd/mpirun/commands.h"
#include "launcher/cmd/mpirun/host_map.h"
#include "launcher/spec/host_names.h"

namespace ramify::cmd::mpirun {
namespace {

using cgroup::affinity::Core;
using resources::HeldAllocation;

Result<TopologyCounts> count_local_topology() {
  const auto topology = cgroup::affinity::Topology::discover({});
  if (!topology) return fail(topology.error());
  auto machine = cgroup::affinity::Machine::of(*topology);
  if (!topology->is_synthetic()) machine = machine.within(current_cpus());
  const auto distinct = [&](auto member) {
    std::set<std::uint32_t> values;
    for (const Core& core : machine.cores) values.insert(static_cast<std::uint32_t>(core.*member));
    return static_cast<std::uint32_t>(values.size());
  };
  return TopologyCounts{1,
                        1,
                        cpus_of(machine.cores).size(),
                        static_cast<std::uint32_t>(machine.cores.size()),
                        distinct(&Core::l3),
                        distinct(&Core::numa),
                        distinct(&Core::socket)};
}

// Runs a step of one rank on each host to count, unless the only host is this machine.
Result<std::vector<TopologyCounts>> count_topology(HeldAllocation& held,
                                                   const std::vector<spec::Node>& hosts,
                                                   const InvocationContext& caller) {
  if (hosts.size() == 1 && !held.credential &&
      spec::names_this_machine(hosts.front().name, caller.host_name))
    return count_local_topology().map([](TopologyCounts counts) { return std::vector{counts}; });
  const auto lines = resources::query_hosts(held, hosts, "count-topology", caller);
  if (!lines) return fail(lines.error());
  std::vector<TopologyCounts> all;
  for (const std::string& line : *lines) {
    auto fields = words(line);
    fields.resize(all.emplace_back().size());
    for (std::size_t i = 0; i < fields.size(); ++i)
      all.back().at(i) = parse_number<std::uint32_t>(fields[i]).value_or(1);
  }
  return all;
}

Status follow_rankfile(const MpirunOptions& options, HeldAllocation& held, spec::Tasks& tasks) {
  const std::string path = *options.text("rankfile");
  Strings hosts;
  if (Status read = read_rankfile(path, hosts, *tasks.options.mutable_binding()); !read)
    return read;
  std::size_t ranks = 0;
  for (spec::Program& program : tasks.programs) {
    const auto rest = static_cast<std::uint32_t>(hosts.size() - std::min(hosts.size(), ranks));
    ranks += *(program.ranks = program.ranks.value_or(std::max(rest, 1U)));
  }
  if (ranks > hosts.size()) return fail("{} has no line for rank {}", path, hosts.size());

  const std::vector<spec::Node>& job_nodes = held.allocation.nodes;
  spec::HostTable table;
  tasks.distribution.method = spec::Distribution::Method::sequence;
  for (const std::string& name : std::span(hosts).first(ranks)) {
    // "+n2" is the third host of the job.
    const auto index =
        name.starts_with("+n") ? parse_number<std::size_t>(name.substr(2)) : std::nullopt;
    const std::string& host = index && *index < job_nodes.size() ? job_nodes[*index].name : name;
    if (Status added = table.add_list(host); !added) return added;
    tasks.distribution.hosts.push_back({table.hosts()[table.mentions().back().host].name});
  }
  resources::use_hosts(held, table.hosts(), options.text("launcher") == "fork");
  return {};
}

Status map_to_hosts(const MpirunLine& line, const Mapping& mapping, Dialect by_name,
                    HeldAllocation& held, JobSpec& spec, const InvocationContext& caller) {
  const auto hosts = read_hosts(line, held.allocation.nodes_for_spawns(), caller.host_name);
  if (!hosts) return fail(hosts.error());
  HostMap map(line, mapping, *hosts, by_name);
  if (map.needs_topology(spec.tasks.programs)) {
    auto topology = count_topology(held, hosts->table.hosts(), caller);
    if (!topology) return fail(topology.error());
    map.set_topology(std::move(*topology));
  }
  resources::use_hosts(held, map.distribute(spec),
                       line.all.text("launcher") == "fork" && !hosts->is_this_machine);
  if (!line.all.has("display-allocation")) return {};
  for (const auto& [host, slots] : map.entries_of(hosts->shared))
    print(fmt::format("{}: {}\n", host, count_of(slots, "slot")));
  return {};
}

}  // namespace

Result<spec::Placement> place_programs(const MpirunLine& line, const Mapping& mapping,
                                       Dialect by_name, HeldAllocation& held, JobSpec& spec,
                                       const InvocationContext& caller) {
  const Status mapped = line.all.has("rankfile")
                            ? follow_rankfile(line.all, held, spec.tasks)
                            : map_to_hosts(line, mapping, by_name, held, spec, caller);
  return mapped.and_then([&] { return spec::place_ranks(spec, held.allocation); });
}

int topology_command(Words) {
  const auto counts = count_local_topology();
  return counts ? resources::print_host_reply(join(*counts, " ")) : print_error(counts.error());
}

}  // namespace ramify::cmd::mpirun
