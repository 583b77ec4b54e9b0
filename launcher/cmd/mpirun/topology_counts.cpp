#include <set>

#include "cgroup/affinity/machine.h"
#include "launcher/cmd/mpirun/commands.h"
#include "launcher/cmd/mpirun/host_map.h"
#include "launcher/spec/host_names.h"

namespace ramify::cmd::mpirun {
namespace {

using cgroup::affinity::Core;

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
  return TopologyCounts{{1, distinct(&Core::socket), distinct(&Core::numa), distinct(&Core::l3),
                         static_cast<std::uint32_t>(machine.cores.size()),
                         cpus_of(machine.cores).size()}};
}

}  // namespace

Result<std::vector<TopologyCounts>> count_topology(resources::HeldAllocation& held,
                                                   const std::vector<spec::Node>& hosts,
                                                   const InvocationContext& caller) {
  if (hosts.size() == 1 && !held.credential &&
      spec::names_this_machine(hosts.front().name, caller.host_name)) {
    return count_local_topology().map(
        [](const TopologyCounts& counted) { return std::vector{counted}; });
  }
  const auto lines = resources::query_hosts(held, hosts, "count-topology", caller);
  if (!lines) return fail(lines.error());
  std::vector<TopologyCounts> all;
  for (const std::string& line : *lines) {
    auto fields = words(line);
    fields.resize(all.emplace_back().counts.size());
    for (std::size_t i = 0; i < fields.size(); ++i)
      all.back().counts.at(i) = parse_number<std::uint32_t>(fields[i]).value_or(1);
  }
  return all;
}

int topology_command(Words) {
  const auto counted = count_local_topology();
  return counted ? resources::print_host_reply(join(counted->counts, " "))
                 : print_error(counted.error());
}

}  // namespace ramify::cmd::mpirun
