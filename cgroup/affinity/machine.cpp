#include "cgroup/affinity/machine.h"

#include <hwloc.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <set>
#include <tuple>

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

std::vector<hwloc_obj_t> objects_of(const Topology& topology, hwloc_obj_type_t type) {
  std::vector<hwloc_obj_t> objects;
  hwloc_obj_t object = nullptr;
  while ((object = hwloc_get_next_obj_by_type(topology.get(), type, object))) {
    objects.push_back(object);
  }
  return objects;
}

CpuSet cpus_below(hwloc_obj_t object) {
  CpuSet cpus;
  for (int cpu = -1; (cpu = hwloc_bitmap_next(object->cpuset, cpu)) >= 0;) {
    cpus.insert(static_cast<Cpu>(cpu));
  }
  return cpus;
}

// If several NUMA nodes are equally near, the first is the ordinary memory.
NumaNode nearest_numa_node(const Topology& topology, hwloc_obj_t object) {
  while (object && !object->memory_first_child) object = object->parent;
  while (object && object->type != HWLOC_OBJ_NUMANODE) object = object->memory_first_child;
  // A cpuset may grant a CPU but not its memory.
  if (!object) object = hwloc_get_obj_by_type(topology.get(), HWLOC_OBJ_NUMANODE, 0);
  return NumaNode{object->os_index};
}

std::vector<Core> find_cores(const Topology& topology) {
  std::vector<Core> cores;
  for (hwloc_obj_t thread : objects_of(topology, HWLOC_OBJ_PU)) {
    if (!cores.empty() && cores.back().cpus.contains(Cpu{thread->os_index})) continue;
    const auto above = [&](hwloc_obj_type_t type) {
      return hwloc_get_ancestor_obj_by_type(topology.get(), type, thread);
    };
    hwloc_obj_t core = above(HWLOC_OBJ_CORE);
    hwloc_obj_t l2 = above(HWLOC_OBJ_L2CACHE);
    hwloc_obj_t l3 = above(HWLOC_OBJ_L3CACHE);
    hwloc_obj_t package = above(HWLOC_OBJ_PACKAGE);
    const std::uint32_t socket = package ? package->logical_index : 0;
    cores.push_back({.cpus = cpus_below(core ? core : thread),
                     .socket = socket,
                     .l3 = l3 ? l3->logical_index : socket,
                     .numa = nearest_numa_node(topology, thread),
                     .l2 = l2 ? l2->logical_index : static_cast<std::uint32_t>(cores.size())});
  }
  return cores;
}

// The vendor tells a GPU from a server's management display.
std::optional<Vendor> gpu_vendor(const hwloc_obj_attr_u::hwloc_pcidev_attr_s& device) {
  const bool is_display = device.class_id >> 8 == 0x03;
  const bool is_accelerator = device.class_id >> 8 == 0x12;  // The class of AMD's Instinct.
  if (device.vendor_id == 0x10de && is_display) return Vendor::nvidia;
  if (device.vendor_id == 0x1002 && (is_display || is_accelerator)) return Vendor::amd;
  if (device.vendor_id == 0x8086 && is_display) return Vendor::intel;
  return std::nullopt;
}

std::vector<Gpu> find_gpus(const Topology& topology) {
  std::vector<hwloc_obj_t> devices = objects_of(topology, HWLOC_OBJ_PCI_DEVICE);
  std::ranges::sort(devices, {}, [](hwloc_obj_t device) {
    const auto& address = device->attr->pcidev;
    return std::tuple(address.domain, address.bus, address.dev, address.func);
  });
  std::vector<Gpu> gpus;
  for (hwloc_obj_t device : devices) {
    const auto& pci = device->attr->pcidev;
    if (const auto vendor = gpu_vendor(pci)) {
      gpus.push_back(
          {*vendor, cpus_below(hwloc_get_non_io_ancestor_obj(topology.get(), device)),
           fmt::format("{:04x}:{:02x}:{:02x}.{}", pci.domain, pci.bus, pci.dev, pci.func)});
    }
  }
  return topology.is_synthetic() ? gpus : usable_gpus(gpus);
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

Machine Machine::of(const Topology& topology) {
  return {find_cores(topology), find_gpus(topology)};
}

Machine Machine::within(const CpuSet& kept) const {
  Machine narrowed = *this;
  for (Core& core : narrowed.cores) core.cpus = core.cpus & kept;
  std::erase_if(narrowed.cores, [](const Core& core) { return core.cpus.empty(); });
  return narrowed;
}

CpuSet Machine::whole_cores(const CpuSet& some) const {
  CpuSet cpus;
  for (const Core& core : cores) {
    if (core.cpus.intersects(some)) cpus |= core.cpus;
  }
  return cpus;
}

CpuSet Machine::whole_sockets(const CpuSet& some) const {
  std::set<std::uint32_t> sockets;
  for (const Core& core : cores) {
    if (core.cpus.intersects(some)) sockets.insert(core.socket);
  }
  CpuSet cpus;
  for (const Core& core : cores) {
    if (sockets.contains(core.socket)) cpus |= core.cpus;
  }
  return cpus;
}

NumaSet Machine::memory_near(const CpuSet& some) const {
  NumaSet nodes;
  for (const Core& core : cores) {
    if (core.cpus.intersects(some)) nodes.insert(core.numa);
  }
  return nodes;
}

CpuSet cpus_of(std::span<const Core> cores) {
  CpuSet cpus;
  for (const Core& core : cores) cpus |= core.cpus;
  return cpus;
}

}  // namespace ramify::cgroup::affinity
