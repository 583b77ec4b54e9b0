#include "launcher/cmd/doctor/doctor_command.h"

#include <unistd.h>

#include "base/environment.h"
#include "base/ids.h"
#include "launcher/client/inventory_loader.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/doctor/doctor.h"
#include "launcher/resources/provider.h"
#include "launcher/spec/hostfile.h"
#include "launcher/spec/manager_tools.h"

namespace ramify::cmd::doctor {
namespace {

using resources::Provider;
using spec::InvocationContext;

struct DoctorOptions {
  spec::HostTable table;
  std::optional<std::uint32_t> virtual_count;
  spec::Resources source;  // Only its fields that choose where the hosts come from are set.
  std::optional<std::uint32_t> slots;  // For every host.
  std::string ssh_arguments;
  Command program;
  Command compiler;
  std::optional<Duration> timeout;
  bool as_json = false;
};

// A command is split at spaces, unless it is the path of a file.
Result<Command> parse_command(const std::string& text) {
  if (trim(text).empty()) return fail("it names no command");
  const auto parts = words(text, access(text.c_str(), F_OK) == 0 ? "" : whitespace);
  return Command(parts.begin(), parts.end());
}

void declare_doctor_options(Parser& parser, DoctorOptions& options) {
  parser.group("Hosts");
  parser.option("-H,--hosts", "LIST", std::bind_front(&spec::HostTable::add_list, &options.table),
                "Such as n[01-04],big:8 (default: all that 'ramify run' has)");
  parser.option("--hostfile", "FILE", std::bind_front(&spec::HostTable::add_file, &options.table),
                "In the syntax of Open MPI, Hydra or PBS");
  parser.option("--config", "FILE", read_text(options.source.config_file),
                "Compare with a slurm.conf, and check its nodes");
  declare_state_option(parser, options.source.state_directory);
  declare_ssh_option(parser, options.ssh_arguments);
  parser.count_or_flag(
      "--virtual-hosts", spec::max_virtual_hosts,
      [&](std::optional<std::uint32_t> count) {
        options.virtual_count = count;
        options.source.virtual_hosts = true;
      },
      "Emulate this many hosts here, or the named ones");
  parser.option("--ranks-per-node,--ntasks-per-node", "COUNT",
                read_count(options.slots, max_ranks_per_host),
                "Try up to this many (default: each host's slots or CPUs)");

  parser.group("The test runs");
  parser.option("--program", "PROGRAM", read_with(options.program, parse_command),
                "Run this in place of an MPI hello");
  parser.option("--mpicc", "COMMAND", read_with(options.compiler, parse_command),
                "Build the hello with this (default: $MPICC, or mpicc)");
  parser.option("--timeout", "TIME", read_duration(options.timeout),
                "How long each may take (default: learnt as they go)");
  parser.flag("--json", options.as_json, "Answer in JSON");
}

Status finish_options(DoctorOptions& options, Words operands) {
  if (!operands.empty() && options.program.empty()) {
    return fail("unexpected {}. Name hosts with -H, and a program with --program",
                quote(operands.front()));
  }
  options.program.insert(options.program.end(), operands.begin(), operands.end());
  if (options.timeout == Duration::zero())
    return fail("--timeout: it takes a limit above 0 to tell that a run hangs");
  if (options.virtual_count && !options.table.hosts().empty())
    return fail("with a number, --virtual-hosts makes its own hosts. Leave out the one or -H");
  return {};
}

// Adds the nodes of the caller's job, or else of the whole cluster. Returns the cluster's
// configuration file, if it has one.
Result<std::string> add_cluster_nodes(DoctorConfig& config,
                                      const client::StateDirectory& directory) {
  const auto endpoint = directory.endpoint();
  if (!endpoint) return fail(endpoint.error());
  config.hosts_are_virtual = endpoint->cluster().is_virtual();
  proto::RpcRequest request;
  if (directory.allocation().empty()) {
    request.mutable_list_nodes();
  } else {
    request.mutable_list_jobs()->add_jobs(directory.allocation());
  }
  return call_controller(directory, request).map([&](const proto::RpcResponse& response) {
    for (const auto& entry : response.listing().jobs()) {
      for (const proto::NodeAllocation& part : entry.job().nodes())
        config.targets.push_back({part.name(), client::cpus_of(part)});
    }
    if (request.has_list_jobs()) return endpoint->cluster().file();
    for (const auto& node : response.listing().nodes()) {
      Target& target = config.targets.emplace_back(Target{node.name()});
      if (node.is_down()) target.down_reason = node.reason();
    }
    return endpoint->cluster().file();
  });
}

// Looks where 'ramify run' would, and adds every host that it finds there. Returns the file that
// describes the hosts, if there is one.
Result<std::string> add_hosts(DoctorConfig& config, const DoctorOptions& options,
                              const InvocationContext& caller) {
  const auto add = [&](std::span<const spec::Node> hosts) {
    for (const spec::Node& host : hosts) {
      if (host.slots != 0U)
        config.targets.push_back(
            {.name = host.name, .slots = host.slots, .ssh_port = host.ssh_port});
    }
    const auto default_file = find_variable(caller.environment, client::config_variable);
    return options.source.config_file.value_or(std::string(default_file.value_or("")));
  };
  std::vector<spec::Node> named = options.table.hosts();
  for (std::uint32_t i = 1; i <= options.virtual_count; ++i)
    named.push_back({fmt::format("v{}", i)});
  if (!named.empty() &&
      std::ranges::all_of(named, [](const auto& host) { return host.slots == 0U; }))
    return fail("none of the hosts has a slot");
  switch (named.empty() ? resources::choose_provider(options.source, caller)
                        : Provider::host_list) {
    case Provider::job:
    case Provider::cluster:
      return add_cluster_nodes(config, {options.source.state_directory, caller.environment});
    case Provider::enclosing_job:
      return spec::find_enclosing_job(caller.environment).map([&](const auto& job) {
        return add(job->hosts);
      });
    case Provider::this_machine: named.push_back({spec::usable_host_name(caller.host_name)}); break;
    case Provider::config_file:
    case Provider::host_list: break;
  }
  return add(named);
}

// Gives each target its node in the file. If there are no targets yet, it takes all nodes in
// service.
Status apply_config_file(DoctorConfig& config, const std::string& path) {
  const auto file = client::load_config(path);
  if (!file) return fail(file.error());
  const sched::Inventory& inventory = file->inventory;
  if (config.targets.empty()) {
    for (const sched::NodeId id : inventory.in_file_order(inventory.in_service()))
      config.targets.push_back({inventory[id].name});
  }
  if (config.targets.empty())
    return fail("{} has no node in service. Name those to check with -H", path);
  // Virtual hosts have this machine's hardware, whatever the file says.
  if (config.hosts_are_virtual) return {};
  for (Target& target : config.targets) {
    const auto id = inventory.find(target.name);
    if (!id) continue;
    target.configured = inventory[*id];
    if (!target.slots) target.slots = std::min(inventory[*id].cpus(), max_ranks_per_host);
  }
  return {};
}

Result<int> run_with(const DoctorOptions& options, InvocationContext caller) {
  if (const Status added = spec::add_ssh_arguments(caller.environment, options.ssh_arguments);
      !added)
    return fail(added.error());
  DoctorConfig config{.hosts_are_virtual = options.source.virtual_hosts,
                      .timeout = options.timeout,
                      .environment = caller.environment};
  const Status found = add_hosts(config, options, caller).and_then([&](const std::string& file) {
    return file.empty() ? Status() : apply_config_file(config, file);
  });
  if (!found) return fail(found.error());
  if (config.targets.empty()) return fail("there is no host to check. Name some with -H");
  for (Target& target : config.targets) {
    if (options.slots) target.slots = options.slots;
  }
  return run_doctor(std::move(config), options.program, options.compiler, options.as_json, caller);
}

}  // namespace

int doctor_command(Words arguments) {
  DoctorOptions options{.compiler = parse_command(getenv_or("MPICC")).value_or(Command{"mpicc"})};
  Parser parser("ramify doctor", "Find the host, and the layer, that keep MPI jobs from running.",
                "[-- ARGUMENT...]", "The arguments are for --program. See 'man ramify-doctor'.");
  declare_doctor_options(parser, options);
  return parser.run(arguments, [&](Words operands) {
    return finish_options(options, operands)
        .and_then(InvocationContext::capture)
        .and_then([&](const InvocationContext& caller) { return run_with(options, caller); });
  });
}

}  // namespace ramify::cmd::doctor
