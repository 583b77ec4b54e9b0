#include "launcher/cluster/survey.h"

#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <map>
#include <set>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "cgroup/machine.h"
#include "launcher/process/caller.h"

namespace ramify::cluster {
namespace {

constexpr std::size_t largest_config = 64 * mebibyte;

std::vector<std::string> processor_features() {
  static const std::map<std::string_view, std::string_view> by_sign{
      {"GenuineIntel", "intel"}, {"AuthenticAMD", "amd"}, {"avx2", "avx2"},
      {"avx512f", "avx512"},     {"amx_tile", "amx"},     {"sve", "sve"}};
  utsname system{};
  uname(&system);
  std::vector<std::string> features{system.machine};
  const std::string all = read_file("/proc/cpuinfo").value_or("");
  for (const std::string_view word : words(std::string_view(all).substr(0, all.find("\n\n")))) {
    if (const auto known = by_sign.find(word); known != by_sign.end())
      features.emplace_back(known->second);
  }
  return features;
}

// Intel's count only where there is no other, since they may be built into the processor.
void add_gpus(sched::Node& node, std::span<const cgroup::Gpu> gpus) {
  if (gpus.empty()) return;
  constexpr std::array names{"nvidia_gpu", "amd_gpu", "intel_gpu"};
  const cgroup::Vendor vendor = std::ranges::min(gpus, {}, &cgroup::Gpu::vendor).vendor;
  for (const cgroup::Gpu& gpu : gpus) {
    if (gpu.vendor == vendor)
      node.size.gpus += std::max(static_cast<std::uint32_t>(gpu.mig_devices.size()), 1U);
  }
  node.features.insert(node.features.end(), {"gpu", names.at(number(vendor))});
}

}  // namespace

Result<sched::Config> load_config(const std::filesystem::path& path) {
  return sched::read_config(path, [](const auto& each) { return read_file(each, largest_config); });
}

Result<sched::Node> survey_this_host(const std::string& name) {
  return cgroup::Topology::discover({.with_gpus = true}).map([&](const cgroup::Topology& topology) {
    cgroup::Machine machine = cgroup::Machine::of(topology);
    if (!topology.is_imagined()) machine = machine.within(current_cpus());
    const std::uint32_t cpus = cgroup::cpus_of(machine.cores).size();
    const std::uint32_t threads = machine.cores.front().cpus.size();
    // Where cores differ, each thread counts as a core.
    const bool is_even = std::ranges::all_of(
        machine.cores, [&](const cgroup::Core& core) { return core.cpus.size() == threads; });
    struct sysinfo system{};
    sysinfo(&system);

    sched::Node node{.name = name,
                     .address = name,
                     .threads = is_even ? threads : 1,
                     .features = processor_features()};
    node.size.cores = cpus / node.threads;
    node.sockets = machine.cores.back().socket - machine.cores.front().socket + 1;
    node.size.memory = std::uint64_t{system.totalram} * system.mem_unit / mebibyte * mebibyte;
    add_gpus(node, machine.gpus);
    return node;
  });
}

Result<sched::Inventory> inventory_for(const wire::Setup& setup,
                                       const std::function<void(const std::string&)>& warn) {
  if (!setup.config().empty()) {
    return load_config(setup.config()).map([&](sched::Config config) {
      if (warn) std::ranges::for_each(config.warnings, warn);
      return std::move(config.inventory);
    });
  }
  if (!setup.hosts().empty()) {
    std::vector<sched::Node> nodes;
    for (const wire::Setup::Host& host : setup.hosts()) {
      nodes.push_back({host.name(),
                       host.name(),
                       {host.cpus(), setup.gpus_per_host(), sched::uncounted_memory}});
    }
    return sched::Inventory(std::move(nodes));
  }
  return survey_this_host(usable_host_name(own_host_name())).map([&](const sched::Node& machine) {
    std::vector nodes(std::max(setup.virtual_count(), 1U), machine);
    for (std::uint32_t i = 0; i < setup.virtual_count(); ++i)
      nodes[i].name = fmt::format("v{}", i + 1);
    return sched::Inventory(std::move(nodes));
  });
}

}  // namespace ramify::cluster
