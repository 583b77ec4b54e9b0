#pragma once

// Places the ranks of a command line as mpirun does, on hosts that need not exist.

#include "launcher/cmd/mpirun/host_map.h"
#include "launcher/spec/placement.h"

namespace ramify::cmd::mpirun {

struct PlacedLine {
  JobSpec spec;
  spec::Allocation allocation;
  spec::Placement placement;
  Strings counted_hosts;  // Those that would be asked for their cores.
};

// This machine is "here". Every host has two sockets of two cores, each with two threads.
inline Result<PlacedLine> place_line(std::string_view text, Dialect by_name,
                                     const Strings& environment, std::span<const spec::Node> job) {
  const InvocationContext caller = [&] {
    InvocationContext context;
    context.environment = environment;
    context.host_name = "here";
    return context;
  }();
  MpirunLine line = read_mpirun_line(*shell_words(text), environment);
  const Mapping mapping = read_mapping(line.all);
  std::vector<slurm::SharedFile> files;
  PlacedLine placed{resolve_mpirun(line, mapping, caller, files)};
  if (line.all.error()) return fail("{}", line.all.error()->message);
  auto map = read_hosts(line, mapping, job, caller.host_name).and_then([&](NamedHosts hosts) {
    return HostMap::make(line, std::move(hosts), by_name, caller);
  });
  if (!map) return fail(map.error());
  placed.counted_hosts = spec::names_of(map->hosts_to_count(placed.spec.tasks.programs));
  map->set_topology(
      std::vector(placed.counted_hosts.size(), TopologyCounts{1, 1, 8, 4, 2, 2, 2, 4}));
  auto placement = map->distribute(placed.spec).and_then([&](std::vector<spec::Node> nodes) {
    placed.allocation.nodes = std::move(nodes);
    return spec::place_ranks(placed.spec, placed.allocation);
  });
  if (!placement) return fail(placement.error());
  placed.placement = std::move(*placement);
  return placed;
}

// Returns each rank's host, or else the error.
inline std::string hosts_of_ranks(std::string_view text, Dialect by_name = Dialect::open_mpi,
                                  const Strings& environment = {},
                                  const std::vector<spec::Node>& job = {{"j", 2}, {"k", 1}}) {
  const auto placed = place_line(text, by_name, environment, job);
  if (!placed) return placed.error().message;
  const spec::Placement& placement = placed->placement;
  std::string names;
  for (std::uint32_t rank = 0; rank < placement.layout.size(); ++rank)
    names += placement.hosts[number(placement.layout.host_of(Rank{rank}))];
  return names;
}

}  // namespace ramify::cmd::mpirun
