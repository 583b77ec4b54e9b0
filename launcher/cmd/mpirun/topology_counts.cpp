#include "launcher/cmd/mpirun/topology_counts.h"

#include <fmt/format.h>

#include <set>

#include "cgroup/affinity/machine.h"
#include "launcher/overlay/launch_method.h"

namespace ramify::cmd::mpirun {
namespace {

Result<TopologyCounts> count_local_topology() {
  return cgroup::affinity::Topology::discover({}).map(
      [](const cgroup::affinity::Topology& topology) {
        cgroup::affinity::Machine machine = cgroup::affinity::Machine::of(topology);
        if (!topology.is_synthetic()) machine = machine.within(current_cpus());
        const auto distinct = [&](auto member) {
          std::set<std::uint32_t> values;
          for (const cgroup::affinity::Core& core : machine.cores)
            values.insert(static_cast<std::uint32_t>(core.*member));
          return static_cast<std::uint32_t>(values.size());
        };
        return TopologyCounts{{1, distinct(&cgroup::affinity::Core::socket),
                               distinct(&cgroup::affinity::Core::numa),
                               distinct(&cgroup::affinity::Core::l3),
                               static_cast<std::uint32_t>(machine.cores.size()),
                               cgroup::affinity::cpus_of(machine.cores).size()}};
      });
}

}  // namespace

Result<std::vector<TopologyCounts>> count_topology(resources::HeldAllocation& venue,
                                                   const std::vector<spec::Node>& hosts,
                                                   const spec::InvocationContext& caller) {
  if (hosts.size() == 1 && !venue.credential &&
      spec::names_this_machine(hosts.front().name, caller.host_name)) {
    return count_local_topology().map(
        [](const TopologyCounts& counted) { return std::vector{counted}; });
  }
  return resources::query_hosts(venue, hosts, "census", caller)
      .map([](const std::vector<std::string>& lines) {
        std::vector<TopologyCounts> all(lines.size());
        for (std::size_t i = 0; i < lines.size(); ++i) {
          auto fields = words(lines[i]);
          fields.resize(all[i].counts.size());
          std::ranges::transform(fields, all[i].counts.begin(), [](std::string_view word) {
            return parse_number<std::uint32_t>(word).value_or(1);
          });
        }
        return all;
      });
}

int topology_command(Words) {
  const auto counted = count_local_topology();
  return counted ? resources::print_host_reply(fmt::to_string(fmt::join(counted->counts, " ")))
                 : print_error(counted.error());
}

}  // namespace ramify::cmd::mpirun
