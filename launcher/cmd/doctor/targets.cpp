#include "launcher/cmd/doctor/targets.h"

#include "base/environment.h"
#include "launcher/client/inventory_loader.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/resources/provider.h"

namespace ramify::cmd::doctor {
namespace {

using resources::Provider;

void add_hosts(DoctorConfig& config, std::span<const spec::Node> hosts) {
  for (const spec::Node& host : hosts) config.targets.push_back({host.name, host.slots});
}

Status add_job_nodes(DoctorConfig& config, const client::StateDirectory& folder) {
  proto::RpcRequest call;
  call.mutable_list_jobs()->add_jobs(folder.allocation());
  return call_controller(folder, call).map([&](const proto::RpcResponse& answer) {
    for (const auto& entry : answer.listing().jobs()) {
      for (const proto::NodeAllocation& part : entry.job().nodes())
        config.targets.push_back({part.name(), client::cpus_of(part)});
    }
  });
}

Status add_cluster_nodes(DoctorConfig& config, const client::StateDirectory& folder) {
  proto::RpcRequest call;
  call.mutable_list_nodes();
  return call_controller(folder, call).map([&](const proto::RpcResponse& answer) {
    for (const auto& node : answer.listing().nodes()) {
      Target& target = config.targets.emplace_back(Target{node.name()});
      if (node.state() == "down") target.down_reason = node.reason();
    }
  });
}

// With no patients yet, it admits the nodes that are in service.
Status read_config_file(DoctorConfig& config, const std::string& path) {
  const auto config_file = client::load_config(path);
  if (!config_file) return fail(config_file.error());
  const sched::Inventory& inventory = config_file->inventory;
  if (config.targets.empty()) {
    for (const sched::NodeId id : inventory.in_file_order(inventory.in_service()))
      config.targets.push_back({inventory[id].name});
  }
  if (config.targets.empty())
    return fail("{} has no node in service. Name those to check with -H", path);
  // Virtual hosts have this machine's hardware, whatever they play.
  if (config.hosts_are_virtual) return {};
  for (Target& target : config.targets) {
    const auto id = inventory.find(target.name);
    if (!id) continue;
    target.configured = inventory[*id];
    if (!target.slots) target.slots = std::min(inventory[*id].cpus(), max_ranks_per_host);
  }
  return {};
}

// Returns the file that the cluster serves, if any.
Result<std::string> query_cluster(DoctorConfig& config, const client::StateDirectory& folder) {
  const auto contact = folder.endpoint();
  if (!contact) return fail(contact.error());
  config.hosts_are_virtual = contact->cluster().is_virtual();
  return (folder.allocation().empty() ? add_cluster_nodes : add_job_nodes)(config, folder).map([&] {
    return contact->cluster().file();
  });
}

// Returns the file that describes the hosts, if any.
Result<std::string> find_hosts(DoctorConfig& config, const HostOptions& options,
                               const spec::InvocationContext& caller) {
  std::string file = options.config_file.value_or(
      std::string(find_variable(caller.environment, client::config_variable).value_or("")));
  if (!options.named.empty()) {
    add_hosts(config, options.named);
    return file;
  }
  const spec::Resources wanted{.virtual_hosts = options.are_virtual,
                               .config_file = options.config_file,
                               .state_directory = options.state};
  switch (resources::choose_provider(wanted, caller)) {
    case Provider::job:
    case Provider::cluster: return query_cluster(config, {options.state, caller.environment});
    case Provider::enclosing_job:
      return spec::find_enclosing_job(caller.environment).map([&](const auto& around) {
        add_hosts(config, around->hosts);
        return file;
      });
    case Provider::this_machine:
      config.targets.push_back({spec::usable_host_name(caller.host_name)});
      break;
    case Provider::config_file:
    case Provider::host_list: break;
  }
  return file;
}

}  // namespace

Result<DoctorConfig> find_targets(const HostOptions& options,
                                  const spec::InvocationContext& caller) {
  DoctorConfig config{.hosts_are_virtual = options.are_virtual};
  const Status found = find_hosts(config, options, caller).and_then([&](const auto& file) {
    return file.empty() ? Status() : read_config_file(config, file);
  });
  if (!found) return fail(found.error());
  if (config.targets.empty()) return fail("there is no host to check. Name some with -H");
  for (Target& target : config.targets) {
    if (options.slots) target.slots = options.slots;
  }
  return config;
}

}  // namespace ramify::cmd::doctor
