#include "cgroup/affinity/machine.h"

#include <fmt/format.h>
#include <hwloc.h>

#include <optional>
#include <set>
#include <tuple>

#include "cgroup/affinity/gpu_drivers.h"

namespace ramify::cgroup::affinity {
namespace {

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
    hwloc_obj_t l3 = above(HWLOC_OBJ_L3CACHE);
    hwloc_obj_t package = above(HWLOC_OBJ_PACKAGE);
    const std::uint32_t socket = package ? package->logical_index : 0;
    cores.push_back({.cpus = cpus_below(core ? core : thread),
                     .socket = socket,
                     .l3 = l3 ? l3->logical_index : socket,
                     .numa = nearest_numa_node(topology, thread)});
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
