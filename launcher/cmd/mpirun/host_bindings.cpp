#include "launcher/cmd/mpirun/host_bindings.h"

#include <algorithm>
#include <unordered_map>

#include "cgroup/affinity/binding_map.h"
#include "launcher/cmd/mpirun/bind_to.h"

namespace ramify::cmd::mpirun {
namespace {

using BindingsByName = std::unordered_map<std::string, Binding>;

void bind_each_program(std::span<const Mapping> mappings, bool shares_cpus, spec::Tasks& tasks) {
  const auto binding_of = [&](const Mapping& mapping) {
    Binding binding = cgroup::affinity::with_cpus_of(tasks.options.binding(), mapping.binding);
    if (shares_cpus && cgroup::affinity::asks_for_pinning(binding))
      binding.set_overload(Binding::SHARES);
    return binding;
  };
  const Binding first = binding_of(mappings.front());
  for (std::size_t i = 1; i < mappings.size(); ++i) {
    const Binding own = binding_of(mappings[i]);
    if (own.SerializeAsString() != first.SerializeAsString())
      *tasks.programs[i].options.mutable_binding() = own;
  }
  *tasks.options.mutable_binding() = first;
}

// Hydra's and Intel's binding= in a hostfile.
Result<BindingsByName> read_host_bindings(const spec::HostTable& table) {
  BindingsByName bindings;
  for (const auto& [host, text] : table.bindings()) {
    const std::string& name = table.hosts()[host].name;
    Mapping mapping;
    if (const Status read = read_bind_to(text, mapping); !read)
      return fail("binding= of {} in the hostfile: {}", name, read.error().message);
    Binding& binding = bindings[name] = mapping.binding;
    binding.set_overload(Binding::SHARES);
    if (mapping.cores_per_rank == 0) continue;
    binding.set_cpus_per_rank(mapping.cores_per_rank);
    binding.set_counts_cores(binding.unit() != Binding::THREAD);
  }
  return bindings;
}

// Each host gets the lists of its own ranks. A rank that has none may use every core.
void add_cores_of_ranks(const NamedHosts& hosts, BindingsByName& bindings) {
  const auto& cores = hosts.cores_of_ranks;
  if (std::ranges::none_of(cores, [](const auto& list) { return list.has_value(); })) return;
  Binding::CpuList all;
  all.set_counts_cores(true);
  BindingsByName listed;
  for (std::size_t rank = 0; rank < cores.size(); ++rank) {
    Binding& binding = listed[hosts.table.hosts()[hosts.shared[rank].host].name];
    binding.set_lists_repeat(true);
    *binding.add_lists() = cores[rank].value_or(all);
  }
  for (auto& [name, binding] : listed) bindings[name] = std::move(binding);
}

}  // namespace

Status bind_ranks(const NamedHosts& hosts, std::span<const Mapping> mappings, bool shares_cpus,
                  spec::Tasks& tasks, std::span<spec::Node> nodes) {
  bind_each_program(mappings, shares_cpus, tasks);
  auto bindings = read_host_bindings(hosts.table);
  if (!bindings) return fail(bindings.error());
  add_cores_of_ranks(hosts, *bindings);
  for (spec::Node& node : nodes) {
    if (const auto own = bindings->find(node.name); own != bindings->end())
      node.binding = std::move(own->second);
  }
  return {};
}

}  // namespace ramify::cmd::mpirun
