#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/cpu_set.h"
#include "base/error.h"

struct hwloc_topology;

namespace ramify::cgroup::affinity {

struct TopologyRequest {
  bool with_gpus = false;
  // Either of these describes a machine to use instead, as hwloc's variables do.
  std::string xml_file;
  std::string synthetic;
  bool describes_this_host = false;
};

// This host's hwloc topology, discovered once so that its ranks need not each do it.
class Topology {
 public:
  static Result<Topology> discover(const TopologyRequest& request);

  hwloc_topology* get() const { return topology_.get(); }
  // Whether it describes another machine than this, so that nothing can be pinned.
  bool is_synthetic() const;

 private:
  explicit Topology(hwloc_topology* topology);

  std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)> topology_;
};

enum class NumaNode : std::uint32_t {};  // As Linux numbers them.
using NumaSet = RangeSet<NumaNode>;

enum class Vendor { nvidia, amd, intel };

struct Core {
  CpuSet cpus;
  std::uint32_t socket = 0;
  std::uint32_t l3 = 0;  // On a machine with no such cache, the socket.
  NumaNode numa{};       // The nearest.
  std::uint32_t l2 = 0;  // On a machine with no such cache, each core has its own.
};

struct Gpu {
  Vendor vendor;
  CpuSet near;                           // The CPUs that are local to its PCI bus.
  std::string address;                   // On the PCI bus, as sysfs writes it.
  std::string uuid;                      // Empty if the driver does not tell.
  std::vector<std::string> mig_devices;  // If there are any, CUDA offers them in place of the card.
};

// A machine's cores and GPUs: the part of hwloc's topology that binding needs, as plain data.
struct Machine {
  std::vector<Core> cores;  // Neighbours are adjacent.
  std::vector<Gpu> gpus;    // Those that this process may use, as each vendor numbers them.

  static Machine of(const Topology& topology);

  // A copy with only the `kept` CPUs, and without the cores that this leaves empty.
  Machine within(const CpuSet& kept) const;
  // Every CPU of the cores, or of the sockets, that hold any of these.
  CpuSet whole_cores(const CpuSet& some) const;
  CpuSet whole_sockets(const CpuSet& some) const;
  NumaSet memory_near(const CpuSet& some) const;
};

CpuSet cpus_of(std::span<const Core> cores);

// The GPUs that the vendors' runtimes would number for this process, in their order. sysfs shows
// every card, but a runtime skips those whose device files a container or a device cgroup
// withholds. Where a vendor's driver is not loaded, its cards stay as they are.
//
// /proc, /sys and /dev are looked for below `root`.
std::vector<Gpu> usable_gpus(std::span<const Gpu> cards, const std::filesystem::path& root = "/");

// A host's part of its step's ranks on one machine. It has all of them unless the hosts are
// virtual.
struct HostSlice {
  std::uint32_t before = 0;
  std::uint32_t own = 0;
  std::uint32_t total = 0;

  static HostSlice whole(std::uint32_t ranks) { return {0, ranks, ranks}; }

  // The same proportion of the machine's cores or GPUs.
  template <class T>
  std::vector<T> of(const std::vector<T>& all) const {
    return {all.begin() + all.size() * before / total,
            all.begin() + all.size() * (before + own) / total};
  }
};

}  // namespace ramify::cgroup::affinity
