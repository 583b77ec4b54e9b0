#include "cgroup/affinity/topology.h"

#include <hwloc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>

#include "base/text.h"

namespace ramify::cgroup::affinity {
namespace {

// Discovering I/O takes three times as long as the rest, and MPI wants it only to choose the
// nearest fabric adapter.
bool has_fabric_adapter() {
  constexpr std::array classes{"/sys/class/infiniband", "/sys/class/cxi"};
  return std::ranges::any_of(classes, [](const char* directory) {
    std::error_code missing;
    return std::filesystem::directory_iterator(directory, missing) !=
           std::filesystem::directory_iterator();
  });
}

// If hwloc read its variables itself, it would silently ignore a bad one.
Status use_description(hwloc_topology_t handle, const TopologyRequest& request) {
  if (!request.synthetic.empty()) {
    if (hwloc_topology_set_synthetic(handle, request.synthetic.c_str()) != 0) {
      return fail("HWLOC_SYNTHETIC={} describes no machine. Write it like 'pack:2 core:8 pu:2'",
                  quote(request.synthetic));
    }
  } else if (!request.xml_file.empty()) {
    if (hwloc_topology_set_xml(handle, request.xml_file.c_str()) != 0) {
      return fail("cannot read HWLOC_XMLFILE={}: {}. Write it with lstopo, or unset the variable",
                  quote(request.xml_file), errno_text());
    }
  }
  if (request.describes_this_host) {
    hwloc_topology_set_flags(handle, HWLOC_TOPOLOGY_FLAG_IS_THISSYSTEM);
  }
  return {};
}

}  // namespace

Topology::Topology(hwloc_topology* topology) : topology_(topology, hwloc_topology_destroy) {}

Result<Topology> Topology::discover(const TopologyRequest& request) {
  // The plugins load libxml2 and OpenCL, and one of them connects to X displays.
  setenv("HWLOC_PLUGINS_PATH", "/dev/null", 1);
  hwloc_topology_t handle = nullptr;
  if (hwloc_topology_init(&handle) != 0) return fail("hwloc cannot start: {}", errno_text());
  Topology topology(handle);

  // The x86 back end runs on every CPU in turn, and adds little to what Linux reports.
  hwloc_topology_set_components(handle, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  if (const Status read = use_description(handle, request); !read) return fail(read.error());
  if (request.with_gpus || !request.xml_file.empty() || has_fabric_adapter()) {
    hwloc_topology_set_io_types_filter(handle, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
  }
  if (hwloc_topology_load(handle) != 0) {
    if (!request.xml_file.empty()) {
      return fail("HWLOC_XMLFILE={} describes no machine. Write it with lstopo",
                  quote(request.xml_file));
    }
    return fail("hwloc cannot discover the hardware: {}. Try lstopo there", errno_text());
  }
  return topology;
}

bool Topology::is_synthetic() const { return !hwloc_topology_is_thissystem(get()); }

}  // namespace ramify::cgroup::affinity
