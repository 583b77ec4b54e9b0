#include "pmi/pmix/server/locality.h"

#include <hwloc.h>

#include <cstdlib>
#include <memory>

namespace ramify::pmi::pmix::server {
namespace {

class PmixCpuset {
 public:
  explicit PmixCpuset(const CpuSet& cpus) {
    hwloc_bitmap_list_sscanf(bitmap_.get(), cpus.to_string().c_str());
  }
  pmix_cpuset_t* get() { return &cpuset_; }

 private:
  std::unique_ptr<hwloc_bitmap_s, decltype(&hwloc_bitmap_free)> bitmap_{hwloc_bitmap_alloc(),
                                                                        hwloc_bitmap_free};
  std::string source_ = "hwloc";
  pmix_cpuset_t cpuset_{source_.data(), bitmap_.get()};
};

}  // namespace

void describe_locality(InfoArray& process, const CpuSet& cpus) {
  char* text = nullptr;
  libpmix().generate_locality_string(PmixCpuset(cpus).get(), &text);
  if (text) process.add(PMIX_LOCALITY_STRING, std::string(text));
  std::free(text);
}

void describe_device_distances(InfoArray& process, const CpuSet& cpus, hwloc_topology* topology) {
  if (!hwloc_get_next_osdev(topology, nullptr)) return;
  std::string source = "hwloc";
  pmix_topology_t machine{source.data(), topology};
  // Ask for each type separately, because libpmix fails a whole request if it cannot name one
  // device.
  std::vector<pmix_device_distance_t> distances;
  for (const pmix_device_type_t type :
       {PMIX_DEVTYPE_OPENFABRICS, PMIX_DEVTYPE_NETWORK, PMIX_DEVTYPE_GPU}) {
    InfoArray wanted;
    wanted.add(PMIX_DEVICE_TYPE, PMIX_DEVTYPE, &type);
    pmix_device_distance_t* found = nullptr;
    std::size_t count = 0;
    libpmix().compute_distances(&machine, PmixCpuset(cpus).get(), wanted.data(), wanted.size(),
                                &found, &count);
    distances.insert(distances.end(), found, found + count);
    std::free(found);
  }
  if (!distances.empty())
    process.add(PMIX_DEVICE_DISTANCES, PMIX_DEVICE_DIST, std::span(distances));
  for (const pmix_device_distance_t& distance : distances) {
    std::free(distance.uuid);
    std::free(distance.osname);
  }
}

}  // namespace ramify::pmi::pmix::server
