#include "launcher/step/spawn_slots.h"

#include <algorithm>
#include <utility>

#include "base/cpu_set.h"
#include "base/host_list.h"
#include "base/text.h"
#include "launcher/spec/host_names.h"
#include "launcher/spec/hostfile.h"

namespace ramify::step {

SpawnSlots::SpawnSlots(spec::Allocation allocation, std::string own_name)
    : allocation_(std::move(allocation)), own_name_(std::move(own_name)) {
  if (!allocation_.spawn_nodes.empty())
    allocation_.nodes = std::exchange(allocation_.spawn_nodes, {});
  load_.resize(allocation_.nodes.size());
  for (std::uint32_t i = 0; const spec::Node& host : allocation_.nodes) {
    by_lowercase_name_.emplace(lowercase(host.name), i++);
    cpus_.push_back({host.endpoint ? host.endpoint->node() : "",
                     load_ranges<Cpu>(host.resources.cpus()).size()});
  }
}

Counts SpawnSlots::load() const {
  Counts load = load_;
  for (std::size_t i = 0; i < load.size(); ++i) {
    const auto& [name, of_job, held, is_short] = cpus_[i];
    if (!is_short) continue;
    const std::uint32_t slots = allocation_.nodes[i].slots.value_or(of_job);
    // A load of max_ranks_per_host keeps new ranks off the node, even if they may oversubscribe.
    load[i] += held == 0 ? max_ranks_per_host : slots - held * slots / of_job;
  }
  return load;
}

CpuCounts SpawnSlots::cpus_to_request(const spec::Placement& placement) const {
  CpuCounts wanted;
  const Counts added = placement.layout.counts();
  for (std::size_t host = 0; host < added.size(); ++host) {
    const std::uint32_t i = find(placement.hosts[host]).value();
    const auto& [name, of_job, held, is_short] = cpus_[i];
    const std::uint32_t slots = std::max(1U, allocation_.nodes[i].slots.value_or(of_job));
    const std::uint32_t needed = divide_up(std::min(load_[i] + added[host], slots) * of_job, slots);
    if (needed > held && !is_short) wanted[name] = std::max(wanted[name], needed);
  }
  return wanted;
}

void SpawnSlots::on_granted(const CpuCounts& wanted, const HeldResources& held) {
  for (std::size_t i = 0; i < cpus_.size(); ++i) {
    NodeCpus& cpus = cpus_[i];
    if (!wanted.contains(cpus.name)) continue;
    proto::ResourceSet& resources = allocation_.nodes[i].resources;
    if (held.contains(cpus.name)) {
      *resources.mutable_cpus() = held.at(cpus.name).cpus();
      *resources.mutable_gpus() = held.at(cpus.name).gpus();
    }
    cpus.held = load_ranges<Cpu>(resources.cpus()).size();
    cpus.is_short = cpus.held < wanted.at(cpus.name);
  }
}

bool SpawnSlots::reset_shortages() {
  bool any = false;
  for (NodeCpus& cpus : cpus_) any |= std::exchange(cpus.is_short, false);
  return any;
}

// Programs pass on what MPI_Get_processor_name gave them, which may have a domain, or lack one.
std::optional<std::uint32_t> SpawnSlots::find(const std::string& name) const {
  const std::string wanted = lowercase(name);
  if (const auto host = by_lowercase_name_.find(wanted); host != by_lowercase_name_.end())
    return host->second;
  const bool is_here = spec::names_this_machine(name, own_name_);
  const auto host = std::ranges::find_if(allocation_.nodes, [&](const spec::Node& any) {
    const std::string known = lowercase(any.name);
    return known.starts_with(wanted + '.') || wanted.starts_with(known + '.') ||
           (is_here && (allocation_.is_virtual || spec::names_this_machine(known, own_name_)));
  });
  if (host == allocation_.nodes.end()) return std::nullopt;
  return static_cast<std::uint32_t>(host - allocation_.nodes.begin());
}

Result<spec::Distribution> SpawnSlots::distribution_for(std::string_view hosts) const {
  if (hosts.empty()) return spec::Distribution();
  spec::HostTable table;
  if (const Status added = table.add_list(hosts); !added)
    return fail("the info key 'host': {}", added.error().message);
  spec::Distribution distribution{.method = spec::Distribution::Method::cycle};
  for (const spec::HostTable::Mention& mention : table.mentions()) {
    const std::string& name = table.hosts()[mention.host].name;
    if (mention.slots == 0U) return fail("the info key 'host' gives {} no slot", quote(name));
    const auto node = find(name);
    if (!node) {
      return fail("{} is not among the step's hosts, {}. Give it to the launcher too", quote(name),
                  fold_hosts(spec::names_of(allocation_.nodes)));
    }
    distribution.hosts.push_back({allocation_.nodes[*node].name, mention.slots.value_or(1)});
  }
  return distribution;
}

void SpawnSlots::change_load(const pmi::World& world, int sign) {
  const Counts counts = world.layout.counts();
  for (std::size_t i = 0; i < counts.size(); ++i) {
    if (const auto host = find(world.host_names[i])) load_[*host] += sign * counts[i];
  }
}

std::uint32_t SpawnSlots::heaviest_load(const pmi::World& world) const {
  if (allocation_.is_virtual) return static_cast<std::uint32_t>(total_of(load_));
  std::uint32_t max_load = 0;
  for (const std::string& name : world.host_names)
    max_load = std::max(max_load, load_[find(name).value()]);
  return max_load;
}

}  // namespace ramify::step
