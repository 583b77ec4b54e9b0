#pragma once

#include "base/cpu_set.h"
#include "pmi/pmix/info.h"

struct hwloc_topology;

namespace ramify::pmi::pmix::server {

// Which packages, caches and cores a rank may run on.
void describe_locality(InfoArray& process, const CpuSet& cpus);
// Open MPI 5 takes a rank for pinned only if it is given these CPUs. Only then does it choose the
// adapter that is nearest.
void describe_cpuset(InfoArray& process, const CpuSet& cpus);
// How far each network adapter and GPU is from these CPUs. Nothing, if the topology has none.
void describe_device_distances(InfoArray& process, const CpuSet& cpus, hwloc_topology* topology);

}  // namespace ramify::pmi::pmix::server
