#include "launcher/client/inventory_loader.h"

#include <sys/sysinfo.h>
#include <sys/utsname.h>

#include <map>
#include <set>

#include "base/file.h"
#include "base/size.h"
#include "base/text.h"
#include "cgroup/affinity/machine.h"
#include "launcher/spec/invocation_context.h"

namespace ramify::client {
namespace {

namespace affinity = cgroup::affinity;

constexpr std::size_t max_config_size = 64 * mebibyte;

std::vector<std::string> processor_features() {
  static const std::map<std::string_view, std::string_view> by_flag{
      {"GenuineIntel", "intel"}, {"AuthenticAMD", "amd"}, {"avx2", "avx2"},
      {"avx512f", "avx512"},     {"amx_tile", "amx"},     {"sve", "sve"}};
  utsname system{};
  uname(&system);
  std::vector<std::string> features{system.machine};
  const std::string all = read_file("/proc/cpuinfo").value_or("");
  for (const std::string_view word : words(std::string_view(all).substr(0, all.find("\n\n")))) {
    if (const auto known = by_flag.find(word); known != by_flag.end())
      features.emplace_back(known->second);
  }
  return features;
}

// Intel's GPUs count only if there are no others, since they may be built into the processor.
void add_gpus(sched::Node& node, std::span<const affinity::Gpu> gpus) {
  if (gpus.empty()) return;
  constexpr std::array names{"nvidia_gpu", "amd_gpu", "intel_gpu"};
  const affinity::Vendor vendor = std::ranges::min(gpus, {}, &affinity::Gpu::vendor).vendor;
  for (const affinity::Gpu& gpu : gpus) {
    if (gpu.vendor == vendor)
      node.total.gpus += std::max(static_cast<std::uint32_t>(gpu.mig_devices.size()), 1U);
  }
  node.features.insert(node.features.end(), {"gpu", names.at(number(vendor))});
}

}  // namespace

Result<std::string> read_config_file(const std::filesystem::path& path) {
  return read_file(path, max_config_size);
}

Result<sched::Config> load_config(const std::filesystem::path& path) {
  return sched::read_config(path, read_config_file);
}

Result<sched::Node> detect_this_node(const std::string& name) {
  const auto topology = affinity::Topology::discover({.with_gpus = true});
  if (!topology) return fail(topology.error());
  affinity::Machine machine = affinity::Machine::of(*topology);
  if (!topology->is_synthetic()) machine = machine.within(current_cpus());
  const std::uint32_t cpus = affinity::cpus_of(machine.cores).size();
  const std::uint32_t threads = machine.cores.front().cpus.size();
  // If the cores differ in size, each thread counts as a core.
  const bool is_even = std::ranges::all_of(
      machine.cores, [&](const affinity::Core& core) { return core.cpus.size() == threads; });
  struct sysinfo system{};
  sysinfo(&system);

  sched::Node node{.name = name,
                   .address = name,
                   .threads = is_even ? threads : 1,
                   .features = processor_features()};
  node.total.cores = cpus / node.threads;
  node.sockets = machine.cores.back().socket - machine.cores.front().socket + 1;
  node.total.memory = std::uint64_t{system.totalram} * system.mem_unit / mebibyte * mebibyte;
  add_gpus(node, machine.gpus);
  return node;
}

Result<sched::Inventory> load_inventory(const proto::ClusterConfig& config,
                                        const std::function<void(const std::string&)>& warn,
                                        const sched::FileReader& read) {
  if (!config.file().empty()) {
    return sched::read_config(config.file(), read).map([&](sched::Config file) {
      if (warn) std::ranges::for_each(file.warnings, warn);
      return std::move(file.inventory);
    });
  }
  if (!config.hosts().empty()) {
    std::vector<sched::Node> nodes;
    for (const proto::ClusterConfig::Host& host : config.hosts()) {
      const sched::Resources total{host.cpus(), config.gpus_per_host(), sched::unlimited_memory};
      nodes.push_back({host.name(), host.name(), total});
    }
    return sched::Inventory(std::move(nodes));
  }
  const auto machine = detect_this_node(spec::usable_host_name(spec::local_host_name()));
  if (!machine) return fail(machine.error());
  std::vector nodes(std::max(config.virtual_count(), 1U), *machine);
  for (std::uint32_t i = 0; i < config.virtual_count(); ++i)
    nodes[i].name = fmt::format("v{}", i + 1);
  return sched::Inventory(std::move(nodes));
}

void add_hosts(const spec::EnclosingJob& job, proto::ClusterConfig& config) {
  for (const spec::Node& host : job.hosts) {
    proto::ClusterConfig::Host& entry = *config.add_hosts();
    entry.set_name(host.name);
    entry.set_cpus(host.cpus);
  }
  config.set_gpus_per_host(job.gpus_per_host);
  config.set_srun(job.srun);
}

}  // namespace ramify::client
