#pragma once

#include "base/cpu_set.h"
#include "pmi/pmix/info.h"

struct hwloc_topology;

// The PMIx attributes that describe where a rank runs within its host.

namespace ramify::pmi::pmix::server {

// Adds PMIX_LOCALITY_STRING: the packages, caches and cores that hold these CPUs.
void describe_locality(InfoArray& process, const CpuSet& cpus);
// Adds PMIX_DEVICE_DISTANCES, from these CPUs to each network adapter and GPU, if there are any.
void describe_device_distances(InfoArray& process, const CpuSet& cpus, hwloc_topology* topology);

}  // namespace ramify::pmi::pmix::server
