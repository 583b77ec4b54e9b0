#include <unistd.h>

#include "base/environment.h"
#include "cgroup/delegation.h"
#include "launcher/client/controller_client.h"
#include "launcher/client/inventory_loader.h"
#include "launcher/cmd/cluster_command.h"
#include "launcher/cmd/foreground_command.h"
#include "launcher/cmd/ramify/commands.h"
#include "launcher/cmd/ramify/tables.h"
#include "launcher/controller/database.h"
#include "launcher/controller/startup.h"
#include "launcher/spec/enclosing_job.h"
#include "launcher/spec/manager_tools.h"

namespace ramify::cmd::native {
namespace {

using client::ControllerClient;
using client::StateDirectory;
using spec::InvocationContext;

controller::Records stored_in(const StateDirectory& directory) {
  if (std::error_code absent; !std::filesystem::exists(directory.database(), absent)) return {};
  auto database = controller::Database::open(directory.database());
  if (!database) return {};  // The controller will report the error.
  return database->load();
}

// The configuration file may have been removed or broken since the daemons were started.
sched::Inventory inventory_to_take_down(const StateDirectory& directory,
                                        const proto::ClusterConfig& config) {
  if (auto inventory = client::load_inventory(config)) return std::move(*inventory);
  std::vector<sched::Node> nodes;
  for (const proto::NodeRecord& node : stored_in(directory).nodes)
    nodes.push_back({node.name(), node.name()});
  return sched::Inventory(std::move(nodes));
}

Status take_down(const StateDirectory& directory, const InvocationContext& caller) {
  auto endpoint = directory.endpoint();
  // Only a controller can find the daemons that its predecessor left.
  if (endpoint && directory.allocation().empty() && !directory.has_controller()) {
    const Status started = controller::start_controller(
        {.directory = directory,
         .cluster_config = endpoint->cluster(),
         .inventory = inventory_to_take_down(directory, endpoint->cluster()),
         .caller = caller,
         .shutdown_only = true});
    endpoint = started.and_then([&] { return directory.endpoint(); });
  }
  if (!endpoint) return fail(endpoint.error());
  ControllerClient controller(std::move(*endpoint), ControllerClient::RetryPolicy::brief);
  proto::RpcRequest request;
  request.mutable_down();
  return controller.call(request).map([&](const auto&) { controller.await_disconnect(); });
}

// Returns when every node has come up or failed to, and prints a line for each cause of failure.
Status await_nodes(const StateDirectory& directory, bool is_quiet) {
  proto::RpcRequest request;
  request.mutable_up();
  const auto response = directory.endpoint().and_then([&](proto::ControllerEndpoint endpoint) {
    return ControllerClient(std::move(endpoint), ControllerClient::RetryPolicy::brief)
        .call(request);
  });
  if (!response) return fail(response.error());
  const NodeSummary summary = summarize_nodes(response->json());
  for (const std::string& line : summary.down_reasons) print_error({line});
  if (summary.up == 0) return fail("no node came up");
  if (is_quiet) return {};
  const std::string hint =
      directory.is_found_by_default() ? "" : ". To use it, set RAMIFY_CLUSTER to that";
  print_error({fmt::format("{} up, with the state in {}{}", count_of(summary.up, "node"),
                           directory.path().native(), hint)});
  return {};
}

// With no options, a cluster whose controller has died is served as it was before.
Status complete(proto::ClusterConfig& config,
                const std::optional<proto::ControllerEndpoint>& earlier,
                const StateDirectory& directory, const InvocationContext& caller) {
  if (earlier && config.ByteSizeLong() == 0) {
    config = earlier->cluster();
  } else if (config.file().empty() && config.virtual_count() == 0) {
    config.set_file(
        std::string(find_variable(caller.environment, client::config_variable).value_or("")));
  }
  if (config.ByteSizeLong() == 0) {
    const auto enclosing = spec::find_enclosing_job(caller.environment);
    if (!enclosing) return fail(enclosing.error());
    if (*enclosing) client::add_hosts(**enclosing, config);
  }
  // Jobs that were queued for a cluster's nodes must not be run on its login host instead.
  if (const auto last = directory.last_config(); !earlier && config.ByteSizeLong() == 0 &&
                                                 last.ByteSizeLong() > 0 && last.hosts().empty() &&
                                                 !stored_in(directory).jobs.empty()) {
    config = last;
    print_error({fmt::format("serving {} again, since jobs are queued for it",
                             config.file().empty() ? "the virtual hosts" : config.file())});
  }
  if (!config.file().empty())
    config.set_file(std::filesystem::absolute(config.file()).lexically_normal());
  return {};
}

void warn_of_ssh_in_job(const proto::ClusterConfig& config, const InvocationContext& caller) {
  std::vector<std::string> nodes;
  for (const auto& host : config.hosts()) nodes.push_back(host.name());
  if (const auto shell = spec::choose_remote_shell(nodes, caller); !shell.warning.empty())
    print_error({shell.warning});
}

Status bring_up(const StateDirectory& directory, proto::ClusterConfig config,
                const InvocationContext& caller, bool has_command) {
  const auto earlier = directory.find_endpoint();
  if (!earlier) return fail(earlier.error());
  if (Status completed = complete(config, *earlier, directory, caller); !completed)
    return completed;

  if (directory.has_controller()) {
    if (has_command ||
        (*earlier && config.SerializeAsString() != (*earlier)->cluster().SerializeAsString())) {
      return fail("a cluster is up in {} already. Take it down first, or choose another --state",
                  directory.path().native());
    }
    return await_nodes(directory, false).map([&] {
      if (config.file().empty()) return;
      print_error(
          {fmt::format("it was up already, and has not read {} again. For that, send SIGTERM to "
                       "the process in {}/controller.pid, and run 'ramify up'",
                       config.file(), directory.path().native())});
    });
  }

  auto inventory =
      client::load_inventory(config, [](const std::string& warning) { print_error({warning}); });
  if (!inventory) return fail(inventory.error());
  if (config.is_virtual() && inventory->size() > spec::max_virtual_hosts) {
    return fail("--virtual-hosts: one machine plays at most {} hosts, and the file has {}",
                spec::max_virtual_hosts, inventory->size());
  }
  if (config.srun().empty()) warn_of_ssh_in_job(config, caller);
  Status up =
      controller::start_controller({directory, config, std::move(*inventory), caller, has_command});
  if (!up) return up;
  up = await_nodes(directory, has_command);
  return up ? up : take_down(directory, caller).and_then([&] { return up; });
}

Result<int> serve_command(const StateDirectory& directory, const proto::ClusterConfig& config,
                          InvocationContext caller, Words command) {
  if (const Status up = bring_up(directory, config, caller, true); !up) return fail(up.error());
  std::erase_if(caller.environment, [](std::string_view entry) {
    return variable_name(entry) == client::allocation_variable;
  });
  set_variables(caller.environment, std::array{fmt::format("{}={}", client::directory_variable,
                                                           directory.path().native())});
  EventLoop loop;
  ForegroundCommand foreground(loop, caller);
  const int status = foreground.run(command).status;
  // The command may have taken it down itself.
  const Status down = directory.has_endpoint() ? take_down(directory, caller) : Status();
  const int own_status = down ? 0 : print_error(down.error());
  return status != 0 ? status : own_status;
}

// The state directory is temporary, so such clusters can run side by side and leave nothing.
Result<int> serve_command_privately(const proto::ClusterConfig& config,
                                    const InvocationContext& caller, Words command) {
  std::string path = std::filesystem::temp_directory_path() / "ramify-cluster.XXXXXX";
  if (!mkdtemp(path.data()))
    return fail("cannot make {}: {}. Choose a directory with --state", path, errno_text());
  Result<int> status = serve_command(StateDirectory(path, {}), config, caller, command);
  std::error_code ignored;
  std::filesystem::remove_all(path, ignored);
  return status;
}

}  // namespace

int up_command(Words arguments) {
  proto::ClusterConfig config;
  ClusterCommand up("up", "Start a cluster: a controller here, and a daemon on each node.",
                    "[-- COMMAND...]", "ramify-up");
  up.parser().option("--config", "FILE", read_text(*config.mutable_file()),
                     "The nodes, as in slurm.conf (default: this machine)");
  up.parser().count_or_flag(
      "--virtual-hosts", spec::max_virtual_hosts,
      [&](std::optional<std::uint32_t> count) {
        config.set_is_virtual(true);
        config.set_virtual_count(count.value_or(0));
      },
      "Serve the file's nodes here, or this many copies");
  std::string ssh_arguments;
  declare_ssh_option(up.parser(), ssh_arguments);

  cgroup::Delegation delegation;
  delegation.begin_for_daemons();
  const int status = up.run_with_program(arguments, [&](const auto& command) -> Result<int> {
    if (const Status added = spec::add_ssh_arguments(up.caller().environment, ssh_arguments);
        !added)
      return fail(added.error());
    const bool has_file =
        !config.file().empty() || find_variable(up.caller().environment, client::config_variable);
    if (config.virtual_count() > 0 && !config.file().empty())
      return fail("with --config, --virtual-hosts takes no number");
    if (config.is_virtual() && config.virtual_count() == 0 && !has_file) {
      return fail("--virtual-hosts needs a number from 1 to {}, or the nodes of a --config file",
                  spec::max_virtual_hosts);
    }
    if (command.empty())
      return bring_up(up.directory(), config, up.caller(), false).map([] { return 0; });
    if (arguments.size() == command.size() ||
        *(arguments.end() - 1 - std::ssize(command)) != "--") {
      return fail("unexpected {}. Name a file with --config, or put '--' before a command",
                  quote(command.front()));
    }
    return up.directory().was_named() ? serve_command(up.directory(), config, up.caller(), command)
                                      : serve_command_privately(config, up.caller(), command);
  });
  delegation.end();
  return status;
}

int down_command(Words arguments) {
  ClusterCommand down("down", "End the running jobs, the daemons and the controller.", "",
                      "ramify-up");
  return down.run(arguments, 0, 0, [&](const auto&) {
    return take_down(down.directory(), down.caller()).map([] { return 0; });
  });
}

}  // namespace ramify::cmd::native
