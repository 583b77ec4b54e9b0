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
                        distinct(&Core::socket),
                        distinct(&Core::l2)};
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

// A step that is not launched asks no other host, and takes them all to be like this one.
Result<std::vector<TopologyCounts>> assume_topology(const std::vector<spec::Node>& hosts,
                                                    const InvocationContext& caller) {
  if (hosts.size() > 1 || !spec::names_this_machine(hosts.front().name, caller.host_name))
    print_error({"nothing is launched, so the hosts are taken to have this one's cores"});
  return count_local_topology().map(
      [&](TopologyCounts counts) { return std::vector(hosts.size(), counts); });
}

}  // namespace

Result<spec::Placement> place_programs(const MpirunLine& line, NamedHosts hosts, Dialect by_name,
                                       HeldAllocation& held, JobSpec& spec,
                                       const InvocationContext& caller) {
  const bool are_virtual = line.all.text("launcher") == "fork" && !hosts.is_this_machine;
  auto map = HostMap::make(line, std::move(hosts), by_name, caller);
  if (!map) return fail(map.error());

  if (const auto unknown = map->hosts_to_count(spec.tasks.programs); !unknown.empty()) {
    held.allocation.is_virtual = are_virtual;
    const auto topology = line.all.has("do-not-launch") ? assume_topology(unknown, caller)
                                                        : count_topology(held, unknown, caller);
    if (!topology) return fail(topology.error());
    map->set_topology(*topology);
  }
  auto nodes = map->distribute(spec);
  if (!nodes) return fail(nodes.error());
  resources::use_hosts(held, std::move(*nodes), are_virtual);
  if (line.all.has("display-allocation")) {
    for (const spec::Node& node : held.allocation.nodes)
      print(fmt::format("{}: {}\n", node.name, count_of(node.slots.value_or(1), "slot")));
  }
  return spec::place_ranks(spec, held.allocation);
}

int topology_command(Words) {
  const auto counts = count_local_topology();
  return counts ? resources::print_host_reply(join(*counts, " ")) : print_error(counts.error());
}

}  // namespace ramify::cmd::mpirun
